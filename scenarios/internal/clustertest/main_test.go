// Package clustertest tests the built command on the lab: a real Kubernetes, with real servers.
//
// TestMain starts a lab and runs the tests again on its first node's network. With LAB_DIR set to
// a lab that is up, it uses that one. With -short it does nothing.
//
// Each capability has one test that always runs. The build tag "full" adds its variants and the whole catalog.
package clustertest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
)

// binaryVariable names the built command, and tells the inner run from the outer.
const binaryVariable = "ROLLPROBE_UNDER_TEST"

var (
	root, _ = filepath.Abs("../../..")
	lab     = filepath.Join(root, "scenarios/lab/lab")
	binary  = os.Getenv(binaryVariable)
)

// full is set by the build tag of that name.
var full bool

// needsNoLab is replaced where a flag asks only for the analysis of stored recordings.
var needsNoLab = func() bool { return false }

// runIfFull adds a subtest that is a variant of another.
func runIfFull(t *testing.T, name string, test func(*testing.T)) {
	if full {
		t.Run(name, test)
	}
}

func TestMain(m *testing.M) {
	flag.Parse()
	switch {
	case testing.Short():
	case needsNoLab():
		m.Run()
	case binary != "":
		connect()
		go keepRoutesBusy()
		m.Run()
	default:
		var exit *exec.ExitError
		if err := runInLab(); errors.As(err, &exit) {
			os.Exit(max(1, exit.ExitCode()))
		} else if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}

func runInLab() error {
	// A short path, as the lab's sockets go in it.
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	run := func(command ...string) error {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = root, os.Stdout, os.Stderr
		return cmd.Run()
	}
	os.Setenv(binaryVariable, filepath.Join(dir, "rollprobe"))
	if err := run("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-ldflags", "-s -w", "-o", dir, "./cmd/rollprobe"); err != nil {
		return err
	}
	if err := run(filepath.Join(root, "scenarios/lab/install"), "test"); err != nil {
		return err
	}
	if os.Getenv("LAB_DIR") == "" {
		os.Setenv("LAB_DIR", dir)
		os.Setenv("LAB_OWNER", strconv.Itoa(os.Getpid()))
		if err := run(lab, "up", "2"); err != nil {
			return err
		}
		defer func() { _ = run(lab, "down") }()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// A test takes over half a core. More than one to a core would starve kube-proxy and the probers.
	parallel := fmt.Sprint("-test.parallel=", min(runtime.NumCPU(), 4))
	inner := exec.Command(lab, append([]string{"node", self, parallel}, os.Args[1:]...)...)
	inner.Stdout, inner.Stderr = os.Stdout, os.Stderr
	return inner.Run()
}
