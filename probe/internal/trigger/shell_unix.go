//go:build unix

package trigger

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
)

var plainProgram = regexp.MustCompile(`^[\w./-]+(\s|$)`)

// shellCommand removes dir, which may hold credentials, when line has ended, even if this process has been killed.
func shellCommand(ctx context.Context, line, dir string) *exec.Cmd {
	command := exec.CommandContext(ctx, "sh", "-c", `trap : TERM; sh -c "$1"; status=$?; rm -rf "$2"; exit $status`, "-", line, dir)
	// A group of its own, so that an interrupt reaches what the shell has started.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	return command
}

func checkShell(ctx context.Context, line, dir string) error {
	if output, err := exec.CommandContext(ctx, "sh", "-n", "-c", line).CombinedOutput(); err != nil {
		return fmt.Errorf("sh cannot read the command of --exec: correct it (%s)", strings.TrimSpace(string(output)))
	}
	program := strings.TrimSpace(plainProgram.FindString(line))
	lookUp := exec.CommandContext(ctx, "sh", "-c", `command -v "$1"`, "-", program)
	if lookUp.Dir = dir; program != "" && lookUp.Run() != nil {
		return fmt.Errorf("the command of --exec starts with %s, which was not found: install it, or give its path", program)
	}
	return nil
}
