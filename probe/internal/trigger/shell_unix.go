//go:build unix

package trigger

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
)

// shellCommand runs line and then removes dir, which may hold credentials. The shell does that, so that it
// happens even if this process is killed.
func shellCommand(ctx context.Context, line, dir string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", `trap : TERM; sh -c "$1"; status=$?; rm -rf "$2"; exit $status`, "-", line, dir)
	// With its own process group, an interrupt also reaches the programs that the shell has started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

func checkShell(ctx context.Context, line, dir string) error {
	if output, err := exec.CommandContext(ctx, "sh", "-n", "-c", line).CombinedOutput(); err != nil {
		return fmt.Errorf("sh cannot read the command of --exec: correct it (%s)", strings.TrimSpace(string(output)))
	}
	program := redact.FirstWord(line)
	lookUp := exec.CommandContext(ctx, "sh", "-c", `command -v "$1"`, "-", program)
	if lookUp.Dir = dir; program != "" && lookUp.Run() != nil {
		return fmt.Errorf("the command of --exec starts with %s, which was not found: install it, or give its path", program)
	}
	return nil
}
