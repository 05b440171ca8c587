//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// bench is what the measures share.
type bench struct {
	ctx                    context.Context
	dir                    string
	clientCore, serverCore string
	// heldRate is rollprobe's highest, once that is measured.
	heldRate float64
}

func newBench(ctx context.Context) (*bench, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	if allowed.Count() < 2 {
		return nil, errors.New("client and server need a core each: use a machine with two")
	}
	var cores []string
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	// Setting the limit keeps Go from handing the lower one that it started with to nginx and wrk.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rollprobe-bench-")
	return &bench{ctx: ctx, dir: dir, clientCore: cores[0], serverCore: cores[len(cores)-1]}, err
}

func (b *bench) close() { _ = os.RemoveAll(b.dir) }

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// usage is what one run of a client cost and printed.
type usage struct {
	cpu       time.Duration
	peakBytes int64
	exitCode  int
	output    string
}

// run starts s in a new network namespace, which has only loopback, and runs client there.
// Sockets that one run leaves behind would spoil the next.
func (b *bench) run(s server, client ...string) (usage, error) {
	serve, err := s.prepare(b)
	if err != nil {
		return usage{}, err
	}
	create, enter := []string{"--net"}, []string{"--net"}
	if os.Geteuid() != 0 {
		create, enter = append(create, "--map-root-user"), append(enter, "--user", "--preserve-credentials")
	}
	process, stop, err := b.startServer(slices.Concat(create,
		[]string{"sh", "-c", `PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"`, "sh", "taskset", "-c", b.serverCore}, serve))
	if err != nil {
		return usage{}, err
	}
	defer stop()
	for _, core := range []string{b.clientCore, b.serverCore} {
		release, err := keepAwake(core)
		if err != nil {
			return usage{}, err
		}
		defer release()
	}

	command := exec.CommandContext(b.ctx, "nsenter", slices.Concat(enter,
		[]string{"--target", strconv.Itoa(process), "taskset", "-c", b.clientCore}, client)...)
	output, err := command.CombinedOutput()
	state := command.ProcessState
	if state == nil || !state.Exited() {
		return usage{}, fmt.Errorf("%s: %w", client[0], err)
	}
	return usage{
		cpu: state.UserTime() + state.SystemTime(), peakBytes: int64(state.SysUsage().(*syscall.Rusage).Maxrss) << 10, //nolint:unconvert // int32 on some machines
		exitCode: state.ExitCode(), output: string(output),
	}, nil
}

// keepAwake spins on a core whenever nothing else wants it. A virtual core that halts may take its
// host many milliseconds to wake, which would count as send lag for every tool at every rate.
func keepAwake(core string) (release func(), err error) {
	command := exec.Command("taskset", "-c", core, "chrt", "--idle", "0", "sh", "-c", "while :; do :; done")
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}, command.Start()
}

// startServer returns once the server has written its pid file, which it does after it listens.
func (b *bench) startServer(unshareArgs []string) (process int, stop func(), err error) {
	_ = os.Remove(b.path(pidFile))
	var said bytes.Buffer
	command := exec.Command("unshare", unshareArgs...)
	command.Stderr, command.SysProcAttr = &said, &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return 0, nil, err
	}
	stop = func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	}
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(b.path(pidFile)); err == nil {
			return command.Process.Pid, stop, nil
		}
	}
	stop()
	return 0, nil, fmt.Errorf("the server did not start: %s", bytes.TrimSpace(said.Bytes()))
}
