// Package probe runs one experiment, a rollout under load, and records what happens.
//
// Prepare checks a run against the cluster, and Plan.Run carries it out. Package report says
// what the recording means.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/run"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Run measures one rollout. An error means that the workload was not changed: anything that goes
// wrong later, the end of ctx too, is in the recording. progress may be nil.
func (p *Plan) Run(ctx context.Context, progress func(Progress)) (*recording.Recording, error) {
	if p.checked == nil {
		return nil, errors.New("this plan cannot be run: make one with Prepare")
	}
	marker := p.checked.Sender.Load.Marking.Renew()
	planned := *p.checked
	planned.Header, planned.Notes = p.Header, p.Notes // the caller may have added to them
	planned.Header.Load.Marker = marker

	r, err := run.Start(ctx, &planned, orSilent(progress))
	if err != nil {
		return nil, err
	}
	defer r.CleanUp()
	for _, step := range []func(context.Context) *recording.End{
		r.AwaitSteady,        // let an earlier rollout end
		r.StartEvidence,      // look at the pods with no load
		r.StartLoad,          // from here on, load runs at a constant rate
		r.CheckBaseline,      // roll nothing unless the load is good and reaches the pods
		r.AwaitOthersRollout, // with --no-trigger only
	} {
		if end := step(ctx); end != nil {
			return r.Finish(ctx, end)
		}
	}
	end := r.Roll(ctx) // fire the trigger, and wait until the rollout has settled or stalled
	return r.Finish(ctx, end)
}

// Load sends load to Options.URL or Options.Targets for Options.Duration, with no cluster.
// When ctx ends, it drains and returns the recording so far. progress may be nil.
func Load(ctx context.Context, o Options, progress func(Progress)) (*recording.Recording, error) {
	inputs, err := plan.Read(options.Options(o))
	if err != nil {
		return nil, err
	}
	return run.Load(ctx, inputs, Version(), orSilent(progress))
}

// Progress is where a run stands.
type Progress = run.Progress

func orSilent(progress func(Progress)) func(Progress) {
	if progress == nil {
		return func(Progress) {}
	}
	return progress
}

// version is set by the release build.
var version string

// Version returns rollprobe's version.
func Version() string {
	const module = "github.com/rollprobe/rollprobe"
	if info, found := debug.ReadBuildInfo(); found && version == "" {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return cmp.Or(version, "(devel)")
}

// AgentMain is what runs inside an agent's pod, as 'rollprobe agent VERB'. A program of your own
// that sends load from the cluster sets AgentOptions.Binary to a rollprobe build, and need not call it.
func AgentMain(ctx context.Context, verb string, in io.Reader, out io.Writer) error {
	switch verb {
	case "serve":
		return agent.Serve(ctx)
	case "attach":
		return agent.Attach(in, out)
	case "protocol":
		_, err := fmt.Fprintln(out, agent.Protocol)
		return err
	}
	return fmt.Errorf("the agent has no verb %q: it is started by 'rollprobe run'", verb)
}
