package inside

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// shells lists the machine's sh, and whichever of the others it has.
func shells() (found [][]string) {
	for _, shell := range [][]string{{"sh"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		if _, err := exec.LookPath(shell[0]); err == nil {
			found = append(found, shell)
		}
	}
	return found
}

// startWaiting starts a program that prints a line once it is ready, and ends with its input.
func startWaiting(t *testing.T, command ...string) int {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	if _, err := in.Write([]byte("echo\n")); err != nil || !bufio.NewScanner(out).Scan() {
		t.Fatalf("%s did not start (%v)", command[0], err)
	}
	return cmd.Process.Pid
}

func TestAReadingOfRealProcesses(t *testing.T) {
	// A link gives a program another name.
	cat, err := exec.LookPath("cat")
	server, oddName := filepath.Join(t.TempDir(), "nginx"), filepath.Join(t.TempDir(), "a)b) c")
	if err != nil || os.Symlink(cat, server) != nil || os.Symlink(cat, oddName) != nil {
		t.Fatal("cannot link to cat", err)
	}
	catcher := startWaiting(t, "sh", "-c", "trap : TERM; trap '' USR1; echo; read _; read _ # nginx")
	named, odd := startWaiting(t, server), startWaiting(t, oddName)
	ours := startWaiting(t, shellCommand...)
	zombie := exec.Command("sh", "-c", ":")
	if err := zombie.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = zombie.Wait() }()
	for isLive := true; isLive; time.Sleep(time.Millisecond) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", zombie.Process.Pid))
		s, _ := parseStat(string(line))
		isLive = s.live
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for range 3 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}

	for _, shell := range shells() {
		r, err := openReader(t.Context(), localShell(shell...), sameContainer)
		if err != nil {
			t.Fatal(shell, err)
		}
		defer r.close()
		_, _ = r.ask(t.Context(), fmt.Sprintf(`dirs="/proc/%d /proc/%d /proc/%d /proc/%d /proc/%d /proc/$$ /proc/0"`, catcher, named, odd, ours, zombie.Process.Pid))
		reading, err := r.read(t.Context())
		got := map[int]recording.Process{}
		for _, p := range reading.Processes {
			got[p.PID] = p
		}
		const term, usr1 = 1 << (syscall.SIGTERM - 1), 1 << (syscall.SIGUSR1 - 1)
		if p := got[catcher]; err != nil || len(got) != 3 || p.Catches&term == 0 || p.Ignores&usr1 == 0 || p.Runs != "" || p.Parent != os.Getpid() {
			t.Errorf("%s: got %+v (%v), want three, with a shell that catches SIGTERM", shell, got, err)
		}
		if p := got[named]; p.Name != "nginx" || p.Runs != "nginx" || p.Catches&term != 0 || got[odd].Name != "a)b)" {
			t.Errorf("%s: got %+v and %+v", shell, p, got[odd])
		}
		if want := (recording.Listener{Port: listener.Addr().(*net.TCPAddr).Port, Queued: 3}); !slices.Contains(reading.Listeners, want) || !reading.Shell {
			t.Errorf("%s: got %+v, want %+v and Shell", shell, reading, want)
		}
		// Seen from an ephemeral container, all of these are its own.
		r.scope, r.known = otherContainer, nil
		if reading, err := r.read(t.Context()); err != nil || len(reading.Processes) > 0 || reading.Shell {
			t.Errorf("%s: from an ephemeral container, got %+v (%v)", shell, reading, err)
		}
	}
}

func TestTheShellExitsWithItsInput(t *testing.T) {
	for _, shell := range shells() {
		r, err := openReader(t.Context(), localShell(shell...), allProcesses)
		if err != nil {
			t.Fatal(shell, err)
		}
		_ = r.input.Close()
		select {
		case <-r.ended:
		case <-time.After(5 * time.Second):
			t.Errorf("%s goes on", shell)
		}
		r.close()
	}
}
