package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// steadyLimit is how long an earlier rollout is given to end.
	steadyLimit = time.Minute
	// lostAfter is how long the watch may be blind.
	lostAfter = 2 * time.Minute
)

// observe reports a snapshot as progress, and waits a moment.
func (r *run) observe(ctx context.Context, phase string, s watch.Snapshot) *recording.End {
	if s.Blind > min(lostAfter, r.options.Timeout) {
		return &recording.End{Abort: recording.ClusterLost, Message: fmt.Sprintf(
			"the API server could not be watched for %s", s.Blind.Round(time.Second))}
	}
	if end := r.checkTarget(s); end != nil {
		return end
	}
	return r.pause(ctx, Progress{Phase: phase, Old: s.Old, New: s.New, NewReady: s.NewReady, Stopping: s.Stopping, Waiting: s.Waiting})
}

// checkTarget ends a run that has lost what it measures, or its lock.
func (r *run) checkTarget(s watch.Snapshot) *recording.End {
	deleted := func(object string) *recording.End {
		return &recording.End{Abort: recording.TargetDeleted, Message: object + " was deleted"}
	}
	// The user's command may delete things and make them again, but the address that load goes to is lost for good.
	if s.Deleted && !r.commandRuns && (!s.Recreated || !r.commandRan) {
		return deleted(r.workload.String())
	}
	for _, name := range s.DeletedServices {
		if entry := r.route.Entry; entry != nil && entry.Name == name || !r.commandRuns && (!r.commandRan || s.Endpoints == 0) {
			return deleted("service/" + name)
		}
	}
	// The Lease goes with the workload.
	if err := cmp.Or(r.lock, r.cluster.lock).Lost(); err != nil && !s.Deleted {
		return &recording.End{Abort: recording.Disturbed, Message: err.Error()}
	}
	return nil
}

// awaitSteady keeps the tail of an earlier rollout out of the baseline.
func (r *run) awaitSteady(ctx context.Context) *recording.End {
	for began := time.Now(); ; {
		s := r.watcher.Snapshot(time.Now())
		r.changes = s.Changes
		if s.Steady() {
			return nil
		}
		// A rollout that is stuck will not end, and the trigger may be what mends it.
		stuck := s.Obstacle.Reason != "" && !s.Obstacle.Normal || s.Paused && !s.Resting
		if stuck || time.Since(began) > min(steadyLimit, r.options.StallTimeout) {
			r.note(fmt.Sprintf("%s was not at rest when load began (%s).", r.workload, s.Waiting))
			return nil
		}
		s.Waiting = "an earlier change is still rolling out: " + s.Waiting
		if end := r.observe(ctx, "prepare", s); end != nil {
			return end
		}
	}
}

// checkBaseline returns once most of the baseline's requests are known to be good.
func (r *run) checkBaseline(ctx context.Context) *recording.End {
	o := r.options
	due := max(1, int(o.Rate*o.BaselineTime.Seconds()))
	for began := time.Now(); ; {
		if end := r.readUnderLoad(ctx); end != nil {
			return end
		}
		s, counts := r.watcher.Snapshot(time.Now()), r.recorder.count()
		over := time.Since(began) >= o.BaselineTime
		finished := counts.ok + counts.dropped + counts.unsent
		switch {
		case s.Changes > r.changes && r.trigger == nil:
			return nil
		case s.Changes > r.changes:
			return &recording.End{Abort: recording.Disturbed, Message: "someone else began a rollout during the baseline"}
		case r.recorder.store.failure() != nil:
			return &recording.End{Abort: recording.RecordError, Message: r.recorder.store.failure().Error()}
		case r.checkTarget(s) != nil:
			return r.checkTarget(s)
		case r.wrongScript():
			return &recording.End{Abort: recording.DeadBaseline}
		case over && counts.unsent*100 > due:
			return &recording.End{Abort: recording.RateNotHeld}
		case over && finished >= due && counts.dropped > counts.ok:
			return &recording.End{Abort: recording.DeadBaseline}
		case over && counts.ok*2 >= max(due, finished-counts.unsent) && s.Blind == 0 && finished*10 >= due*9 && r.reach == nil:
			return nil
		}
		if end := r.observe(ctx, recording.Baseline, s); end != nil {
			return end
		}
	}
}

// awaitTrigger waits for someone else's rollout.
func (r *run) awaitTrigger(ctx context.Context) *recording.End {
	for began := time.Now(); ; {
		s := r.watcher.Snapshot(time.Now())
		switch {
		case s.Changes > r.changes:
			return nil
		case time.Since(began) > r.options.Timeout:
			return &recording.End{Abort: recording.NoRollout, Message: fmt.Sprintf(
				"no rollout began within %s", r.options.Timeout)}
		case s.Blind == 0:
			s.Waiting = "waiting for a rollout to begin"
		}
		if end := r.observe(ctx, recording.Baseline, s); end != nil {
			return end
		}
	}
}
