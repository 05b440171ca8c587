package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// expectOwnFault checks that the report blames the prober, gives this advice, and counts no drop.
func (o outcome) expectOwnFault(t *testing.T, advice string) {
	t.Helper()
	got := o.report(t)
	if o.code != 3 || got.Reason != "rate-not-held" || got.Requests.Dropped > 0 || !strings.Contains(got.Summary, advice) {
		t.Errorf("got exit %d, %+v and %q, want exit 3, no drop and %q", o.code, got.Requests, got.Summary, advice)
	}
}

// This test takes all the CPU that it can get, so it runs alone.
func TestImpossibleRateIsInconclusive(t *testing.T) {
	invoke(t, "load", serveLoad(t, answerWell), "--rate", "1000000", "--duration", "300ms", "--connections", "reuse",
		"--response-timeout", "1m", "-o", "json").expectOwnFault(t, "Lower --rate")
}

func TestRunningOutOfPortsIsInconclusive(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	url := serveLoad(t, func(http.ResponseWriter, *http.Request) { time.Sleep(300 * time.Millisecond) })
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("2000 2003"), 0); err != nil {
		t.Fatal("the range of ports cannot be narrowed:", err)
	}
	got := invoke(t, "load", url, "--rate", "200", "--duration", "200ms", "--connections", "new", "--response-timeout", "1m", "-o", "json")
	// If the machine pauses for a second, the report names prober-stalled instead.
	if !strings.Contains(got.out, "prober-stalled") {
		got.expectOwnFault(t, "out-of-ports")
	}
	got.expectOwnFault(t, "went unsent")
}

// inOwnNetwork runs the test again in a new network namespace. It returns true only in that second process.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	const marker = "ROLLPROBE_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		if err := raiseLoopback(); err != nil {
			t.Fatal("loopback cannot be brought up:", err)
		}
		return true
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch output, err := again.CombinedOutput(); {
	case again.ProcessState == nil:
		t.Fatalf("no network namespace can be made (unprivileged user namespaces must be allowed): %v", err)
	case err != nil:
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	return errors.Join(err, unix.Close(socket))
}
