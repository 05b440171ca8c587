// Rollprobe drives constant-rate load at a Kubernetes Service during a rolling update, and says
// which pod, at which moment of its life, dropped each request.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

func main() {
	// client-go logs the broken streams that rollprobe handles and reports in its own words.
	klog.SetLogger(logr.Discard())
	// The first signal drains and reports. A later one has its usual effect.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(sameInterrupt, stop) })
	os.Exit(execute(ctx, streams{os.Stdin, os.Stdout, os.Stderr}, os.Args))
}
