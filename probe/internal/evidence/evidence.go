// Package evidence has the optional sources of facts, beside the load and the watch. Each is a Source, in a file of its own.
package evidence

import (
	"context"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/recorder"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var Sources = []*Source{&podHeader, &podChecks, &witness, &counters, &insideView, &conntrack, &accessLogs, &marks}

type Source struct {
	// Flag is zero for a source that --witness governs.
	Flag options.Flag
	// Allow, if set, adds the permissions that it needs for a run with these options.
	Allow func(options.Options, *cluster.Rules)
	// plan decides whether it can be used, and adds it to the plan.
	plan func(context.Context, Context, *Plan) error
	// preview says what it may do in pods that are not deployed yet, unless its flag is off.
	preview string
}

type Context struct {
	Options options.Options
	Client  *cluster.Client
	Route   *route.Route
	// Address is the host and port that load is sent to.
	Address string
	// Outside is set when load is sent from outside the cluster's pods.
	Outside bool
	// ReadOnly is set for the exporter, which must do nothing in a pod.
	ReadOnly bool
	// PlanAgent plans an agent for the witness, or says why none can be started.
	PlanAgent func(context.Context) error
	// StopsAllPods is set when the trigger is meant to replace each of the present pods.
	StopsAllPods bool
}

type Plan struct {
	// Sender is for the sources that work from where load is sent.
	Sender *sender.Config
	// Witness is for an agent that sends no load. It is nil if there is none.
	Witness *sender.Config
	// Collectors start the sources that work from this process.
	Collectors []func(context.Context, Run) Collector
	// Actions say what will be done inside the pods. Notes and Facts say what will be missing, and why.
	Actions, Notes []string
	Facts          []recording.Fact
}

type Stage int

const (
	// BeforeLoad and Baseline each last until no collector is waiting.
	BeforeLoad Stage = iota
	Baseline
	Rollout
	Ended
)

type Collector interface {
	// Step is called about 20 times a second, and once at Ended. It says what it is waiting for, if anything.
	// An End stops the run.
	Step(ctx context.Context, stage Stage) (waiting string, end *recording.End)
}

// A Finisher is a Collector with more to do once every request has ended.
type Finisher interface {
	// Finish is told how far each dropped request got, by its number.
	Finish(ctx context.Context, drops map[uint64]recording.Stage)
}

// Run is what a collector can use of the run in progress.
type Run interface {
	// Pods returns the workload's pods, sorted by name.
	Pods() []*core.Pod
	GoodAnswers() int
	LastDrop() time.Time
	Observe(recorder.Observer)
	// Epoch is the time from which the recording counts.
	Epoch() time.Time
	// Record adds a fact, at the present time.
	Record(recording.Fact)
	// ShowWaiting updates the progress line.
	ShowWaiting(text string)
}

func Flags() (flags []options.Flag) {
	for _, source := range Sources {
		if source.Flag.Name != "" {
			flags = append(flags, source.Flag)
		}
	}
	return flags
}

// Choose plans every source that can be used. It completes config.
func Choose(ctx context.Context, in Context, config *sender.Config) (Plan, error) {
	p := Plan{Sender: config}
	for _, source := range Sources {
		if err := source.plan(ctx, in, &p); err != nil {
			return p, err
		}
	}
	return p, nil
}

// Preview says what a run with o may do in pods that are not deployed yet.
func Preview(o options.Options) (actions []string) {
	for _, source := range Sources {
		flag := source.Flag
		if flag.Name == "" {
			flag = witness.Flag
		}
		if source.preview != "" && flag.Value(o) != "off" {
			actions = append(actions, source.preview)
		}
	}
	return actions
}

var autoOnOff = []string{"auto", "on", "off"}
