package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// outliveTerminal lets a command that changes the cluster clean up when nobody reads its output any more.
// It holds until the process ends, as a hang-up may come twice: from the kernel and from the shell.
func outliveTerminal(command *cobra.Command, _ []string) {
	// Ctrl-C also ends the tee of a pipeline. Ignoring the signal would pass on to the command of --exec.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if underNohup := signal.Ignored(syscall.SIGHUP); !underNohup {
		ctx, _ := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		command.SetContext(ctx)
	}
}
