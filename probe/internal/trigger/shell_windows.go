package trigger

import (
	"context"
	"os/exec"
	"syscall"
)

func shellCommand(ctx context.Context, line, _ string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd")
	// cmd has its own rules for quotes, so the line is passed as typed.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return cmd
}

// checkShell can do nothing: cmd has no way to read a command without running it.
func checkShell(context.Context, string, string) error { return nil }
