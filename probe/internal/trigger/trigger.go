// Package trigger starts rollouts. Each way to do so is a Kind, in a file of its own.
package trigger

import (
	"context"
	"io"
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Kinds lists the triggers that a flag chooses. With none of their flags, the workload is restarted.
var Kinds = []*Kind{&setImage, &patch, &apply, &command, &Wait}

type Kind struct {
	Flag options.Flag
	// Allow adds the permissions that it needs for the named workloads of a kind.
	Allow func(kind *workload.Kind, r *cluster.Rules, names []string)
	// Passive is set when someone else starts the rollout.
	Passive bool
	// Arbitrary is set when it runs the user's own program, which may delete the workload or undo its change on purpose.
	Arbitrary bool

	// read checks the option, and reads the files that it names.
	read func(options.Options) (Factory, error)
}

// Factory returns the trigger for a workload. A program that the trigger runs writes to output, which may be nil.
type Factory func(w *workload.Workload, output io.Writer) Trigger

type Trigger interface {
	// Action says what it will do. Only the brief form is free of secrets.
	Action() (brief, full string)
	// Check finds what would go wrong, and changes nothing.
	Check(ctx context.Context) error
	// Fire starts the rollout. It need not wait for its end.
	Fire(ctx context.Context) error
	// Finish is called when the run is over, and returns notes for the report.
	Finish(ctx context.Context, rollBack bool) []string
}

func Flags() (flags []options.Flag) {
	for _, kind := range Kinds {
		flag := kind.Flag
		flag.Marks = append([]string{options.Trigger}, flag.Marks...)
		flags = append(flags, flag)
	}
	return flags
}

func Read(o options.Options) (*Kind, Factory, error) {
	given, chosen := options.Given(o, Flags()...), &restart
	for _, kind := range Kinds {
		if slices.Contains(given, kind.Flag.Name) {
			chosen = kind
		}
	}
	if len(given) == 1 && o.RollbackOnFailure && (chosen.Passive || chosen.Arbitrary) {
		given = append(given, "rollback-on-failure")
	}
	if err := options.AtMostOne(given...); err != nil {
		return nil, nil, err
	}
	factory, err := chosen.read(o)
	return chosen, factory, err
}
