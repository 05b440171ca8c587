// Rollprobe drives constant-rate load at a Kubernetes Service during a rolling update, and says
// which pod, at which moment of its life, dropped each request.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/rollprobe/rollprobe/report"
)

func main() {
	// client-go logs the broken streams that rollprobe handles and reports in its own words.
	klog.SetLogger(logr.Discard())
	// The first signal stops the load and prints the report. A later one has its default effect.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(sameInterrupt, stop) })
	os.Exit(execute(ctx, streams{os.Stdin, os.Stdout, os.Stderr}, os.Args))
}

// sameInterrupt is how close together signals count as one. timeout(1) sends two at once, one to
// the process and one to its group, and people press Ctrl-C twice.
const sameInterrupt = time.Second

// protectCleanUp keeps signals and a closed pipe from killing a command before it has cleaned up the cluster.
// The handlers stay until the process ends, as SIGHUP may come twice: from the kernel and from the shell.
func (a *app) protectCleanUp(command *cobra.Command, _ []string) {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go a.quitOnThirdInterrupt(interrupts, os.Exit)
	// Ctrl-C also ends a tee that reads our output. SIGPIPE is caught, as the command of --exec would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if underNohup := signal.Ignored(syscall.SIGHUP); !underNohup {
		ctx, _ := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		command.SetContext(ctx)
	}
}

// quitOnThirdInterrupt leaves the first interrupt to the command, warns at the second, and quits at the third.
func (a *app) quitOnThirdInterrupt(interrupts <-chan os.Signal, exit func(int)) {
	var counted time.Time
	for count := 0; count < 3; {
		if <-interrupts; time.Since(counted) < sameInterrupt {
			continue
		}
		if counted, count = time.Now(), count+1; count == 2 {
			a.say("rollprobe: still cleaning up. Interrupt once more to quit without that.")
		}
	}
	a.say("rollprobe: quit before it had cleaned up. %s", *cmp.Or(a.undoHint.Load(), new("An agent ends by itself.")))
	exit(report.Inconclusive.ExitCode())
}
