package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// startLimit is how long a rollout is given to show after the trigger has returned.
	startLimit = 10 * time.Second
	// While drops go on, settling is drawn out, up to settleLimit times its length.
	settleLimit = 5
)

// rollout follows one rollout from its trigger until it has settled or stalled.
type rollout struct {
	options Options
	// changes is how many rollouts had been asked for before this one.
	changes  int
	lastDrop func() time.Time
	began    time.Time
	// fired is when the trigger returned, with triggerErr.
	fired      time.Time
	triggerErr error
	// noisy is set when the baseline had drops, so that waiting for them to end would be in vain.
	noisy bool

	steadySince, obstacleSince time.Time
	last                       watch.Snapshot
	phase                      string
}

func (r *run) followRollout(ctx context.Context) *recording.End {
	o := &rollout{
		options: r.options, changes: r.changes, began: time.Now(), noisy: r.recorder.count().dropped > 0,
		lastDrop: func() time.Time { return r.recorder.count().lastDrop },
	}
	fired := make(chan error, 1)
	firing, cancel := context.WithCancel(ctx)
	defer func() {
		if cancel(); o.fired.IsZero() {
			<-fired
		}
	}()
	if r.trigger == nil {
		o.began = r.watcher.Snapshot(o.began).ChangedAt
		fired <- nil
	} else {
		go func() { fired <- r.trigger.Fire(firing) }()
	}
	r.recorder.Fact(recording.Fact{At: o.began.Sub(r.epoch), Trigger: &recording.Trigger{}})

	for {
		select {
		case o.triggerErr = <-fired:
			o.fired = time.Now()
		default:
		}
		s := r.watcher.Snapshot(o.began)
		o.track(s)
		r.commandRan = r.options.Exec != ""
		// What the command did last may take a moment to show.
		r.commandRuns = r.commandRan && (o.fired.IsZero() || time.Since(o.fired) < time.Second)
		if end := cmp.Or(r.checkTarget(s), o.judge(s)); end != nil && ctx.Err() == nil {
			return end
		}
		if o.fired.IsZero() && r.options.Exec != "" {
			s.Waiting = cmp.Or(s.Waiting, "waiting for the command to end")
		}
		if end := r.observe(ctx, o.phase, s); end != nil {
			return end
		}
	}
}

func (o *rollout) started(s watch.Snapshot) bool {
	return s.Changes > o.changes || s.New > 0 || s.Stopping > 0
}

func (o *rollout) track(s watch.Snapshot) {
	now := time.Now()
	if !s.Steady() || o.fired.IsZero() || s.Changes != o.last.Changes || o.steadySince.IsZero() {
		o.steadySince = now
	}
	if s.Obstacle.Reason != o.last.Obstacle.Reason || s.Obstacle.Subject != o.last.Obstacle.Subject ||
		s.Changes != o.last.Changes || s.Blind > 0 || o.fired.IsZero() && !o.started(s) || o.obstacleSince.IsZero() {
		o.obstacleSince = now
	}
	switch {
	case s.New > 0 && s.Steady():
		o.phase = recording.Settle
	case s.New > 0 && s.Complete:
		o.phase = recording.Drain
	case s.Stopping > 0 || o.phase != "" && o.phase != recording.ScaleUp:
		o.phase = recording.Replace
	default:
		o.phase = recording.ScaleUp
	}
	o.last = s
}

// judge returns an End when there is no more to wait for.
func (o *rollout) judge(s watch.Snapshot) *recording.End {
	options, byCommand := o.options, o.options.Exec != ""
	switch {
	case o.triggerErr != nil && !o.started(s) && (!byCommand || time.Since(o.fired) > options.SettleTime):
		return &recording.End{Abort: recording.TriggerError, Message: redact.Text(o.triggerErr.Error())}
	case o.settled(s) && o.triggerErr != nil:
		return &recording.End{Stall: recording.CommandFailed, Failed: true, Message: redact.Text(o.triggerErr.Error())}
	case o.settled(s) && o.undone(s):
		return &recording.End{Stall: recording.Undone, Failed: true, Message: describeUndo(s.Undo)}
	case o.settled(s):
		return &recording.End{}
	case s.Obstacle.Reason != "" && time.Since(o.obstacleSince) > s.Patience(options.StallTimeout):
		return &recording.End{Stall: s.Obstacle.Reason, Failed: s.GaveUp, Message: s.Obstacle.Message}
	case time.Since(o.began) <= options.Timeout || s.Steady() && !o.fired.IsZero():
		return nil
	case s.Blind > 0:
		return &recording.End{Abort: recording.ClusterLost, Message: "the API server could not be watched when time ran out"}
	case !o.started(s):
		return &recording.End{Abort: recording.NoRollout, Message: fmt.Sprintf("no rollout began within %s", options.Timeout)}
	case s.Obstacle.Reason != "" && (!s.Obstacle.Normal || time.Since(o.obstacleSince) > options.Timeout/2):
		return &recording.End{Stall: s.Obstacle.Reason, Message: s.Obstacle.Message}
	}
	return &recording.End{Stall: recording.TimedOut, Message: fmt.Sprintf("not done after %s: %s",
		options.Timeout, cmp.Or(s.Waiting, "waiting for the command to end"))}
}

// undone is false for a command that rolls a change out in full and then back, as that is what it was asked to do.
func (o *rollout) undone(s watch.Snapshot) bool {
	return s.Undo != nil && (o.options.Exec == "" || !s.Undo.AfterComplete || s.Undo.At.After(o.fired.Add(time.Second)))
}

func describeUndo(undo *watch.Undo) string {
	if undo.Image != "" {
		return "The change was undone: the image was set back to " + undo.Image + ", as an image trigger or a GitOps controller does."
	}
	return "The change was undone: the earlier pod template was put back, as 'kubectl rollout undo' or a GitOps controller does."
}

func (o *rollout) settled(s watch.Snapshot) bool {
	steady, settle := time.Since(o.steadySince), o.options.SettleTime
	if !s.Steady() || o.fired.IsZero() {
		return false
	}
	if s.New == 0 {
		return steady > startLimit
	}
	quiet := o.noisy || time.Since(o.lastDrop()) > settle
	return steady > settle && quiet || steady > settleLimit*settle
}
