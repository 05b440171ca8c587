package trigger

import (
	"context"
	"os/exec"
	"syscall"
)

func shellCommand(ctx context.Context, line, _ string) *exec.Cmd {
	command := exec.CommandContext(ctx, "cmd")
	// cmd has its own rules for quotes, so the line is passed as typed.
	command.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return command
}

// checkShell can do nothing: cmd has no way to read a command without running it.
func checkShell(context.Context, string, string) error { return nil }
