package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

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
	return waiting, end
}

// Pods, GoodAnswers and ShowWaiting are for the collectors.
func (r *Run) Pods() []*core.Pod { return r.targets[0].watcher.Pods() }

func (r *Run) GoodAnswers() int { return r.recorder.Counts().OK }

func (r *Run) ShowWaiting(text string) { r.report(Progress{Phase: "prepare", Waiting: text}) }
