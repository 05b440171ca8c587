// Package run has the steps of a run. Package probe puts them in order.
package run

import (
	"context"
	"errors"
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Run is a run in progress. Each step returns an End if the run stops there.
type Run struct {
	*session
	plan    *plan.Plan
	targets []*target
	// locks are those that the run took. A tuning session's lock outlives the run.
	locks   []*lock.Lock
	agents  *agent.Agents
	witness *witness
	// collectors gather evidence from before the load until the end.
	collectors []evidence.Collector
	// changesBefore counts the workload's changes that were seen before load began.
	changesBefore int
	// rollout is nil until the trigger.
	rollout *rollout.Tracker
}

type target struct {
	plan.Target
	lock    *lock.Lock
	watcher *watch.Watcher
}

// Start locks the workloads, starts the agents, the recording and the watches, and changes nothing else.
// Unless it fails, call Finish and then CleanUp.
func Start(ctx context.Context, p *plan.Plan, progress func(Progress)) (_ *Run, err error) {
	r, header := &Run{plan: p}, p.Header
	defer func() {
		if err != nil {
			r.CleanUp()
		}
	}()
	waiting := func(text string) { progress(Progress{Phase: "prepare", Waiting: text}) }
	notes, err := r.lockTargets(ctx, waiting)
	if err != nil {
		return nil, err
	}
	if p.Agents != nil {
		if err := r.launchAgents(ctx, waiting); err != nil {
			return nil, err
		}
		header.Load.Limits = slices.Concat(header.Load.Limits, route.SidecarLimit("the agent's", r.agents.Sidecars()))
	}
	if r.session, err = newSession(p.Options, header, progress); err != nil {
		return nil, err
	}
	if r.agents != nil {
		r.source = r.agents.NewSender(p.Sender, r.epoch, r.recorder)
	} else if r.source, err = p.NewSender(r.epoch, r.recorder); err != nil {
		return nil, r.abandon(err)
	}
	r.witness = r.startWitness(ctx)
	if err := r.watchTargets(ctx); err != nil {
		r.witness.finish()
		return nil, r.abandon(err)
	}
	r.note(slices.Concat(p.Notes, notes)...)
	return r, nil
}

func (r *Run) lockTargets(ctx context.Context, waiting func(string)) (notes []string, err error) {
	for _, planned := range r.plan.Targets {
		t := &target{Target: planned}
		if r.targets = append(r.targets, t); r.plan.Tuning != nil {
			t.lock = r.plan.Tuning.Lock
			continue
		}
		waiting("checking that no other run has the workload")
		if t.lock, err = lock.Acquire(ctx, t.Workload); errors.Is(err, lock.ErrNotPermitted) {
			notes = []string{"With no permission to use leases, another run on this workload would go unnoticed."}
		} else if err != nil {
			return nil, err
		}
		r.locks = append(r.locks, t.lock)
	}
	return notes, nil
}

func (r *Run) launchAgents(ctx context.Context, waiting func(string)) (err error) {
	waiting("starting the agent")
	if r.agents, err = agent.Launch(ctx, r.plan.Client, *r.plan.Agents, waiting); err != nil {
		return err
	}
	for _, held := range r.locks {
		held.TieTo(r.agents.Owner())
	}
	return nil
}

func (r *Run) watchTargets(ctx context.Context) (err error) {
	for i, t := range r.targets {
		record := func(fact recording.Fact) {
			fact.Workload = i
			r.recorder.Fact(fact)
		}
		onPods := r.witness.setPods
		if i > 0 {
			onPods = func([]podcheck.Pod) {}
		}
		if t.watcher, err = watch.Start(ctx, t.Workload, t.Route, r.epoch, record, onPods); err != nil {
			r.stopWatches()
			return err
		}
		t.watcher.PollRelated()
	}
	return nil
}

func (r *Run) stopWatches() {
	for _, t := range r.targets {
		if t.watcher != nil {
			t.watcher.Stop()
		}
	}
}

// Finish waits for the requests in flight, rolls back if it should, and returns the recording.
func (r *Run) Finish(ctx context.Context, end *recording.End) (*recording.Recording, error) {
	r.collect(ctx, evidence.Ended)
	r.witness.stop()
	r.drain(end)
	r.stopWatches()
	r.note(r.plan.Trigger.Finish(context.WithoutCancel(ctx), end.Stall != "" && r.plan.Options.RollbackOnFailure)...)
	r.witness.finish()
	for _, collector := range r.collectors {
		if finisher, is := collector.(evidence.Finisher); is {
			r.report(Progress{Phase: "finish", Waiting: "waiting for the last of the evidence"})
			finisher.Finish(ctx, r.recorder.Drops())
		}
	}
	return r.finish(*end)
}

func (r *Run) CleanUp() {
	for _, held := range r.locks {
		held.Release()
	}
	if r.agents != nil {
		r.agents.Remove()
	}
}
