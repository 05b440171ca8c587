package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/recorder"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// AwaitSteady waits for an earlier rollout to end, so that its drops are not in the baseline.
func (r *Run) AwaitSteady(ctx context.Context) *recording.End {
	began := time.Now()
	return r.poll(ctx, "prepare", func(s *watch.Snapshot) (bool, *recording.End) {
		if r.changesBefore = s.Changes; s.Steady() {
			return true, nil
		}
		// A rollout that is stuck will not end, and the trigger may be what mends it.
		stuck := s.Obstacle.Reason != "" && !s.Obstacle.Normal || s.Paused && !s.WillResume
		if stuck || time.Since(began) > min(rollout.SteadyLimit, r.plan.Options.StallTimeout) {
			r.note(fmt.Sprintf("%s was not at rest when load began (%s).", r.targets[0].Workload, s.Waiting))
			return true, nil
		}
		s.Waiting = "an earlier change is still rolling out: " + s.Waiting
		return false, nil
	})
}

// StartEvidence starts the collectors, and lets them observe the pods with no load. It stops early if a rollout begins.
func (r *Run) StartEvidence(ctx context.Context) *recording.End {
	for _, fact := range r.plan.Evidence.Facts {
		r.recorder.Fact(fact)
	}
	for _, start := range r.plan.Evidence.Collectors {
		r.collectors = append(r.collectors, start(ctx, r))
	}
	return r.poll(ctx, "prepare", func(s *watch.Snapshot) (done bool, end *recording.End) {
		stage := evidence.BeforeLoad
		if s.Changes > r.changesBefore {
			stage = evidence.Rollout
		}
		s.Waiting, end = r.collect(ctx, stage)
		return s.Waiting == "" || stage == evidence.Rollout, end
	})
}

// CheckBaseline returns once most of the baseline's requests are known to be good.
func (r *Run) CheckBaseline(ctx context.Context) *recording.End {
	o, began := r.plan.Options, time.Now()
	due := max(1, int(o.Rate*o.BaselineTime.Seconds()))
	return r.poll(ctx, recording.Baseline, func(s *watch.Snapshot) (bool, *recording.End) {
		collecting, end := r.collect(ctx, evidence.Baseline)
		if end == nil {
			*s, end = r.snapshot() // a collector may have taken seconds
		}
		counts, over := r.recorder.Counts(), time.Since(began) >= o.BaselineTime
		finished := counts.OK + counts.Dropped + counts.Unsent
		switch {
		case end != nil, s.Changes > r.changesBefore && r.plan.TriggerKind.Passive:
			return true, end
		case s.Changes > r.changesBefore:
			return true, &recording.End{Abort: recording.Disturbed, Message: "someone else began a rollout during the baseline"}
		case r.recorder.Err() != nil:
			return true, &recording.End{Abort: recording.RecordError, Message: r.recorder.Err().Error()}
		case r.wrongScript():
			return true, &recording.End{Abort: recording.DeadBaseline}
		case over && counts.Unsent*100 > due:
			return true, &recording.End{Abort: recording.RateNotHeld}
		case over && finished >= due && counts.Dropped > counts.OK:
			return true, &recording.End{Abort: recording.DeadBaseline}
		}
		if over && r.witness.open.Load() {
			s.Waiting = cmp.Or(s.Waiting, collecting)
		}
		mostlyGood := counts.OK*2 >= max(due, finished-counts.Unsent) && finished*10 >= due*9
		return over && mostlyGood && s.Down == 0 && collecting == "", nil
	})
}

// AwaitOthersRollout waits until someone else starts a rollout, if that is the trigger.
func (r *Run) AwaitOthersRollout(ctx context.Context) *recording.End {
	if _, end := r.collect(ctx, evidence.Rollout); end != nil || !r.plan.TriggerKind.Passive {
		return end
	}
	timeout, began := r.plan.Options.Timeout, time.Now()
	return r.poll(ctx, recording.Baseline, func(s *watch.Snapshot) (bool, *recording.End) {
		switch {
		case s.Changes > r.changesBefore:
			return true, nil
		case time.Since(began) > timeout:
			return true, &recording.End{Abort: recording.NoRollout, Message: fmt.Sprintf("no rollout began within %s", timeout)}
		case s.Down == 0:
			s.Waiting = "waiting for a rollout to begin"
		}
		return false, nil
	})
}

// Roll fires the trigger, and follows the rollout until it has settled or stalled. It always returns an End.
func (r *Run) Roll(ctx context.Context) *recording.End {
	t := &rollout.Tracker{
		Options: r.plan.Options, ByCommand: r.plan.TriggerKind.Arbitrary, ChangesBefore: r.changesBefore,
		Began: time.Now(), Noisy: r.recorder.Counts().Dropped > 0,
	}
	if r.rollout = t; r.plan.TriggerKind.Passive {
		t.Began = r.targets[0].watcher.Snapshot(t.Began).ChangedAt
	}
	fired := make(chan error, 1)
	firing, cancel := context.WithCancel(ctx)
	defer func() {
		if cancel(); t.Fired.IsZero() {
			<-fired
		}
	}()
	go func() { fired <- r.plan.Trigger.Fire(firing) }()
	r.recorder.Fact(recording.Fact{At: t.Began.Sub(r.epoch), Trigger: &recording.Trigger{}})

	return r.poll(ctx, "", func(s *watch.Snapshot) (bool, *recording.End) {
		select {
		case t.TriggerErr = <-fired:
			t.Fired = time.Now()
		default:
		}
		_, end := r.collect(ctx, evidence.Rollout)
		counts := r.recorder.Counts()
		t.Count(counts.OK, counts.Dropped)
		// After an interrupt, that is the reason to record, not the trigger's failure that it caused.
		if end = cmp.Or(end, t.Update(*s, counts.LastDrop)); end != nil && ctx.Err() == nil {
			return true, end
		}
		if t.ByCommand && t.Fired.IsZero() {
			s.Waiting = cmp.Or(s.Waiting, "waiting for the command to end")
		}
		return false, nil
	})
}

// lostAfter is how long the watch may be down before the run gives up.
const lostAfter = 2 * time.Minute

// poll calls check with each new snapshot of the first workload, until it is done or the run must end.
// check may change what the snapshot says it is waiting for.
func (r *Run) poll(ctx context.Context, phase string, check func(s *watch.Snapshot) (done bool, end *recording.End)) *recording.End {
	for {
		s, end := r.snapshot()
		if end != nil {
			return end
		}
		if done, end := check(&s); done || end != nil {
			return end
		}
		if s.Down > min(lostAfter, r.plan.Options.Timeout) {
			return &recording.End{Abort: recording.ClusterLost, Message: fmt.Sprintf(
				"the API server could not be watched for %s", s.Down.Round(time.Second))}
		}
		if r.rollout != nil {
			phase = r.rollout.Phase
		}
		progress := Progress{Phase: phase, Old: s.Old, New: s.New, NewReady: s.NewReady, Stopping: s.Stopping, Waiting: s.Waiting}
		if end := r.pause(ctx, progress); end != nil {
			return end
		}
	}
}

// snapshot describes the first workload. It returns an End if any workload, its Service or its lock is lost.
func (r *Run) snapshot() (first watch.Snapshot, end *recording.End) {
	tracker := cmp.Or(r.rollout, &rollout.Tracker{Began: time.Now()})
	for _, t := range slices.Backward(r.targets) {
		first = t.watcher.Snapshot(tracker.Began)
		end = cmp.Or(t.lost(first, tracker), end)
	}
	return first, end
}

func (t *target) lost(s watch.Snapshot, tracker *rollout.Tracker) *recording.End {
	deleted := func(object string) *recording.End {
		return &recording.End{Abort: recording.TargetDeleted, Message: object + " was deleted"}
	}
	// The user's command may delete an object and create it again.
	forGood := func(isBack bool) bool { return !tracker.CommandActive() && (!tracker.ByCommand || !isBack) }
	if s.Deleted && forGood(s.Recreated) {
		return deleted(t.Workload.String())
	}
	for _, name := range s.DeletedServices {
		// A Service that is created again has a new address, so load to the old one is lost.
		if entry := t.Route.Entry; entry != nil && entry.Name == name || forGood(s.Endpoints > 0) {
			return deleted("service/" + name)
		}
	}
	// Deleting the workload deletes its Lease too, which is no interference.
	if err := t.lock.Lost(); err != nil && !s.Deleted {
		return &recording.End{Abort: recording.Disturbed, Message: err.Error()}
	}
	return nil
}

// collect gives each collector a turn, and returns the first thing that one waits for and the first End.
func (r *Run) collect(ctx context.Context, stage evidence.Stage) (waiting string, end *recording.End) {
	for _, collector := range r.collectors {
		itsWait, itsEnd := collector.Step(ctx, stage)
		waiting, end = cmp.Or(waiting, itsWait), cmp.Or(end, itsEnd)
	}
	return cmp.Or(waiting, r.witness.step(stage, waiting != "" || end != nil)), end
}

func (r *Run) Pods() []*core.Pod { return r.targets[0].watcher.Pods() }

func (r *Run) GoodAnswers() int { return r.recorder.Counts().OK }

func (r *Run) Epoch() time.Time { return r.epoch }

func (r *Run) Observe(o recorder.Observer) { r.recorder.Observe(o) }

func (r *Run) LastDrop() time.Time { return r.recorder.Counts().LastDrop }

func (r *Run) ShowWaiting(text string) { r.report(Progress{Phase: "prepare", Waiting: text}) }
