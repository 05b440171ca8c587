package trigger

import (
	"context"
	"io"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var Wait = Kind{
	Flag: options.Flag{
		Name: "no-trigger", Usage: "wait for someone else's rollout", Field: func(o *options.Options) any { return &o.NoTrigger },
	},
	Allow:   (*workload.Kind).AllowReading,
	Passive: true,
	read: func(options.Options) (Factory, error) {
		return func(*workload.Workload, io.Writer) Trigger { return waiting{} }, nil
	},
}

type waiting struct{}

func (waiting) Action() (brief, full string)          { return "none", "wait for someone else to roll it" }
func (waiting) Check(context.Context) error           { return nil }
func (waiting) Fire(context.Context) error            { return nil }
func (waiting) Finish(context.Context, bool) []string { return nil }
