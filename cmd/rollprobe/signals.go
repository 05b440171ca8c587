package main

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/report"
)

// sameInterrupt is how close together signals count as one. timeout(1) sends two at once, one to
// the process and one to its group, and people press Ctrl-C twice.
const sameInterrupt = time.Second

// protectCleanUp lets a command that changes the cluster clean up, whatever signals come, and when nobody reads its
// output any more. It holds until the process ends, as a hang-up may come twice: from the kernel and from the shell.
func (a *app) protectCleanUp(command *cobra.Command, _ []string) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go a.quitIfInsisted(interrupts, os.Exit)
	// Ctrl-C also ends the tee of a pipeline. Ignoring the signal would pass on to the command of --exec.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if underNohup := signal.Ignored(syscall.SIGHUP); !underNohup {
		ctx, _ := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		command.SetContext(ctx)
	}
}

// quitIfInsisted leaves the first interrupt to the command, warns at the second, and quits at the third.
func (a *app) quitIfInsisted(interrupts <-chan os.Signal, exit func(int)) {
	var counted time.Time
	for count := 0; count < 3; {
		if <-interrupts; time.Since(counted) < sameInterrupt {
			continue
		}
		if counted, count = time.Now(), count+1; count == 2 {
			a.say("rollprobe: still cleaning up. Interrupt once more to quit without that.")
		}
	}
	a.say("rollprobe: quit before it had cleaned up. %s", *cmp.Or(a.wayBack.Load(), new("An agent ends by itself.")))
	exit(report.Inconclusive.ExitCode())
}
