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

type bench struct {
	ctx                    context.Context
	dir                    string
	clientCore, serverCore string
	// heldRate is the highest rate that rollprobe held, once that is measured.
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
	// Go raises its own limit on open files, but gives nginx and wrk the lower one unless Setrlimit is called.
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

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// usage is what one run of a client cost and printed.
type usage struct {
	cpu       time.Duration
	peakBytes int64
	exitCode  int
	output    string
}

// run starts s in a new network namespace, which has only loopback, and runs client there.
// In a shared namespace, the sockets that one run leaves behind would affect the next.
func (b *bench) run(s server, client ...string) (usage, error) {
	serve, err := s.prepare(b)
	if err != nil {
		return usage{}, err
	}
	create, enter := []string{"--net"}, []string{"--net"}
	if os.Geteuid() != 0 {
		create, enter = append(create, "--map-root-user"), append(enter, "--user", "--preserve-credentials")
	}
	_ = os.Remove(b.path(pidFile))
	server := exec.Command("unshare", slices.Concat(create,
		[]string{"sh", "-c", `PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"`, "sh", "taskset", "-c", b.serverCore}, serve)...)
	var stderr bytes.Buffer
	server.Stderr = &stderr
	stop, err := background(server)
	if err != nil {
		return usage{}, err
	}
	if !b.awaitServer() {
		stop()
		return usage{}, fmt.Errorf("the server did not start: %s", bytes.TrimSpace(stderr.Bytes()))
	}
	defer stop()
	// A virtual core that halts may take its host many milliseconds to wake, which would count as
	// send lag for every tool at every rate. So spin on both cores whenever nothing else wants them.
	for _, core := range []string{b.clientCore, b.serverCore} {
		stop, err := background(exec.Command("taskset", "-c", core, "chrt", "--idle", "0", "sh", "-c", "while :; do :; done"))
		if err != nil {
			return usage{}, err
		}
		defer stop()
	}

	command := exec.CommandContext(b.ctx, "nsenter", slices.Concat(enter,
		[]string{"--target", strconv.Itoa(server.Process.Pid), "taskset", "-c", b.clientCore}, client)...)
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

// background starts a command in a process group of its own, which stop kills.
func background(command *exec.Cmd) (stop func(), err error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		_ = command.Wait()
	}, command.Start()
}

// awaitServer reports whether the server has written its pid file, which it does once it listens.
func (b *bench) awaitServer() bool {
	for began := time.Now(); time.Since(began) < 10*time.Second; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(b.path(pidFile)); err == nil {
			return true
		}
	}
	return false
}

const (
	pidFile    = "server.pid"
	scriptFile = "index.php"
)

type server struct {
	url string
	// prepare writes the server's files and returns its command line.
	prepare func(*bench) ([]string, error)
}

var (
	nginx  = server{"http://127.0.0.1:8080/", prepareNginx}
	phpFPM = server{"fastcgi://127.0.0.1:9000/", preparePHP}
)

const nginxConfig = `daemon off;
master_process off;
pid %[1]s;
events { worker_connections 19000; }
http {
	access_log off;
	keepalive_requests 100000000;
	client_body_temp_path %[2]s; proxy_temp_path %[2]s; fastcgi_temp_path %[2]s; uwsgi_temp_path %[2]s; scgi_temp_path %[2]s;
	server {
		listen 127.0.0.1:8080 backlog=4096;
		location / { return 200 "ok\n"; }
		location /drip { limit_rate 10; return 200 "ok\n"; }
	}
}
`

func prepareNginx(b *bench) ([]string, error) {
	config := b.path("nginx.conf")
	err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, b.path(pidFile), b.path("nginx")), 0o600)
	return []string{"nginx", "-e", "stderr", "-c", config}, err
}

const phpConfig = `[global]
pid = %s
error_log = %s
[bench]
user = root
listen = 127.0.0.1:9000
listen.backlog = 4096
pm = static
pm.max_children = 16
`

func preparePHP(b *bench) ([]string, error) {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm[0-9]*") // the pattern is valid
	if len(programs) == 0 {
		return nil, errors.New("php-fpm is not installed: use 'make bench'")
	}
	config := b.path("php-fpm.conf")
	return []string{programs[len(programs)-1], "-n", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", config}, errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, phpConfig, b.path(pidFile), b.path("php-fpm.log")), 0o600),
		os.WriteFile(b.path(scriptFile), []byte(`<?php echo "ok\n";`), 0o600))
}
