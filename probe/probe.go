// Package probe runs one experiment, a rollout under load, and records what happens.
//
// Prepare checks a run against the cluster, and Plan.Run carries it out. Package report says
// what the recording means.
package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Run measures one rollout. An error means that the workload was not changed: anything that goes
// wrong later, the end of ctx too, is in the recording. progress may be nil.
func (p *Plan) Run(ctx context.Context, progress func(Progress)) (*recording.Recording, error) {
	if p.workload == nil {
		return nil, errors.New("this plan cannot be run: make one with Prepare")
	}
	r := &run{Plan: p, notes: slices.Clone(p.Notes)}
	defer r.cleanUp()
	if err := r.setUp(ctx, orSilent(progress)); err != nil {
		return nil, err
	}
	end := r.measure(ctx)
	r.endReach()
	r.drain(end)
	r.watcher.Stop()
	if end.Stall != "" && p.options.RollbackOnFailure {
		r.rollBack(ctx)
	}
	if change, ours := r.trigger.(*trigger.Change); ours {
		for _, trouble := range change.Trouble {
			r.note(redact.Text(trouble.Error()) + ".")
		}
	}
	return r.finish(*end)
}

// measure is the story of a run. Each step returns an End if the run stops there.
func (r *run) measure(ctx context.Context) *recording.End {
	if end := r.awaitSteady(ctx); end != nil {
		return end
	}
	if end := r.readAtRest(ctx); end != nil {
		return end
	}
	r.startLoad(ctx, r.source)
	if end := r.checkBaseline(ctx); end != nil {
		return end
	}
	r.endReach()
	if r.trigger == nil {
		if end := r.awaitTrigger(ctx); end != nil {
			return end
		}
	}
	return r.followRollout(ctx)
}

type run struct {
	*Plan
	*session
	notes   []string
	lock    *lock.Lock
	running *agent.Agents
	source  source
	watcher *watch.Watcher
	// reach is set while the pods' counters are being read.
	reach *reachCheck
	// changes is how many rollouts had been asked for when load began.
	changes int
	// commandRuns is set while the command of Exec does, and commandRan from its start on.
	commandRuns, commandRan bool
}

func (r *run) setUp(ctx context.Context, progress func(Progress)) (err error) {
	if !r.cluster.locked {
		progress(Progress{Phase: "prepare", Waiting: "checking that no other run has the workload"})
		r.lock, err = lock.Acquire(ctx, r.workload)
	}
	if errors.Is(err, lock.ErrNotPermitted) {
		r.notes = append(r.notes, "With no permission to use leases, another run on this workload would go unnoticed.")
	} else if err != nil {
		return err
	}
	header := r.Header
	if r.agents != nil {
		progress(Progress{Phase: "prepare", Waiting: "starting the agent"})
		waiting := func(reason string) { progress(Progress{Phase: "prepare", Waiting: reason}) }
		if r.running, err = agent.Launch(ctx, r.workload.Client, *r.agents, waiting); err != nil {
			return err
		}
		header.Load.Limits = slices.Concat(header.Load.Limits, sidecarLimit("the agent's", r.running.Sidecars()))
		if r.lock != nil {
			r.lock.TieTo(r.running.Owner())
		}
	}

	if r.session, err = newSession(r.options, header, progress); err != nil {
		return err
	}
	if r.running != nil {
		r.source = r.running.Fleet(r.sender, r.epoch, r.recorder)
	} else if r.source, err = sender.New(r.sender, r.epoch, r.recorder); err != nil {
		return r.abandon(err)
	}
	if r.watcher, err = watch.Start(ctx, r.workload, r.route, r.epoch, r.recorder.Fact, r.source.SetPods); err != nil {
		return r.abandon(err)
	}
	r.watcher.GuardServices()
	for _, text := range r.notes {
		r.note(text)
	}
	return nil
}

func (r *run) cleanUp() {
	if r.lock != nil {
		r.lock.Release()
	}
	if r.running != nil {
		r.running.Remove()
	}
}

func (r *run) rollBack(ctx context.Context) {
	change, ours := r.trigger.(*trigger.Change)
	if !ours {
		return
	}
	if err := change.Undo(context.WithoutCancel(ctx)); err != nil {
		r.note(fmt.Sprintf("%s was not rolled back: %v.", r.workload, err))
		return
	}
	text := fmt.Sprintf("The spec of %s was rolled back.", r.workload)
	if r.options.Apply != "" {
		text += " Other objects that were applied stay as they are."
	}
	if r.workload.Kind.Name == "StatefulSet" {
		text += " A StatefulSet does not replace a pod that never became ready: delete that pod."
	}
	r.note(text)
}
