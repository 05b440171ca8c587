// Link runs a command in a network of its own, which reaches the caller's over a link with a round trip.
// It copies packets late between two TUN devices, as not every kernel has netem. 'lab far' starts it.
//
//	link ROUND_TRIP CMD...
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("lab: ")
	if len(os.Args) < 3 {
		log.Fatal("give a round trip and a command, as in: lab far 120ms kubectl get nodes")
	}
	roundTrip, err := time.ParseDuration(os.Args[1])
	if err != nil || roundTrip < 0 {
		log.Fatalf("the round trip cannot be %q: give one such as 120ms", os.Args[1])
	}
	// Only this thread enters the new network, and the commands that it starts inherit that.
	runtime.LockOSThread()
	if err = connect(roundTrip); err == nil {
		err = run(os.Args[2:])
	}
	if exit, is := errors.AsType[*exec.ExitError](err); is {
		os.Exit(max(1, exit.ExitCode()))
	} else if err != nil {
		log.Fatal(err)
	}
}

func connect(roundTrip time.Duration) error {
	near, name, err := openTUN()
	if err != nil {
		return err
	}
	device, err := net.InterfaceByName(name)
	if err != nil {
		return err
	}
	// The device's index keeps apart the addresses of links that are up at once.
	subnet := fmt.Sprint("10.201.", device.Index%256)
	err = shell(`ip addr add $2.1 peer $2.2 dev $1; ip link set $1 up; sysctl -qw net.ipv4.ip_forward=1
		rule='POSTROUTING -t nat -s 10.201.0.0/16 -j MASQUERADE'; iptables -C $rule 2>/dev/null || iptables -A $rule`, name, subnet)
	if err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("cannot make a network namespace: %w", err)
	}
	far, name, err := openTUN()
	if err != nil {
		return err
	}
	go copyLate(near, far, roundTrip/2)
	go copyLate(far, near, roundTrip/2)
	return shell(`ip addr add $2.2 peer $2.1 dev $1; ip link set $1 up; ip link set lo up; ip route add 10.200.0.0/24 dev $1`, name, subnet)
}

func shell(script string, args ...string) error {
	if output, err := exec.Command("sh", append([]string{"-ec", script, "-"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot set the link up (%s): %s", err.Error(), output)
	}
	return nil
}

func openTUN() (device *os.File, name string, err error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, "", fmt.Errorf("cannot open /dev/net/tun, which a far link needs: %w", err)
	}
	request, err := unix.NewIfreq("far%d")
	if err != nil {
		return nil, "", err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, "", fmt.Errorf("cannot make a TUN device: %w", err)
	}
	return os.NewFile(uintptr(fd), request.Name()), request.Name(), nil
}

func copyLate(to, from *os.File, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	queue := make(chan packet, 1<<14)
	go func() {
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // a device that is not up yet loses the packet, as any link would
		}
	}()
	for {
		data := make([]byte, 1500) // the devices' MTU
		n, err := from.Read(data)
		if err != nil {
			log.Fatal(err)
		}
		queue <- packet{data[:n], time.Now().Add(delay)}
	}
}

func run(command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	// Ctrl-C reaches the command too, which needs the link to clean up.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	return cmd.Run()
}
