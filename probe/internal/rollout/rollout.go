// Package rollout decides when a rollout has settled, stalled or been undone.
package rollout

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// SteadyLimit is how long an earlier rollout is given to end before load starts.
	SteadyLimit = time.Minute
	// While drops go on, settling lasts longer, up to SettleLimit times --settle-time.
	SettleLimit = 5
	// While many requests fail, it lasts up to BurstLimit times, if that is within longestBurst: cloud load balancers
	// are reported to follow up to 70 s late.
	BurstLimit   = 25
	longestBurst = 75 * time.Second
	// manyFail is the share of requests that counts as many: one pod's of 20, and above the 2% that stale NAT entries cost on the lab.
	manyFail = 0.05
	// countEvery is how often that share is taken.
	countEvery = time.Second
	// startLimit is how long a rollout is given to appear after the trigger has returned.
	startLimit = 10 * time.Second
	// commandLag is how long the last change by the user's command may take to appear in the watch.
	commandLag = time.Second
)

// Tracker follows one rollout from its trigger until it has settled or stalled.
type Tracker struct {
	Options options.Options
	// ByCommand is set when the trigger is the user's own command.
	ByCommand bool
	// ChangesBefore is the snapshots' count of changes before this rollout.
	ChangesBefore int
	// Began is when the trigger was called. Fired is when it returned, with TriggerErr, and is zero until then.
	Began, Fired time.Time
	TriggerErr   error
	// Noisy is set when the baseline had drops, so that it is no use waiting for drops to end.
	Noisy bool
	// Phase is the rollout's phase at the latest Update.
	Phase string

	steadySince, obstacleSince time.Time
	last                       watch.Snapshot
	// usualShare is the share of the baseline that was dropped, and counted the totals at the start of the current second.
	usualShare float64
	counted    totals
	lastBurst  time.Time
}

type totals struct {
	at            time.Time
	sent, dropped int
}

// Count takes the run's totals so far. The first call gives those of the baseline.
func (t *Tracker) Count(ok, dropped int) {
	now, before := totals{time.Now(), ok + dropped, dropped}, t.counted
	switch sent := float64(now.sent - before.sent); {
	case before.at.IsZero():
		t.usualShare = float64(dropped) / max(1, sent)
	case now.at.Sub(before.at) < countEvery:
		return
	// Three standard deviations keep a baseline's own errors from counting.
	case float64(dropped-before.dropped) > (t.usualShare+manyFail)*sent+3*math.Sqrt(t.usualShare*sent):
		t.lastBurst = now.at
	}
	t.counted = now
}

// Update takes the latest snapshot and the time of the latest drop. It returns an End once the rollout is over.
func (t *Tracker) Update(s watch.Snapshot, lastDrop time.Time) *recording.End {
	t.track(s)
	return t.judge(s, t.settled(s, lastDrop))
}

// CommandActive reports whether the user's command may still be changing the cluster.
func (t *Tracker) CommandActive() bool {
	return t.ByCommand && (t.Fired.IsZero() || time.Since(t.Fired) < commandLag)
}

func (t *Tracker) started(s watch.Snapshot) bool {
	return s.Changes > t.ChangesBefore || s.New > 0 || s.Stopping > 0
}

func (t *Tracker) track(s watch.Snapshot) {
	now := time.Now()
	if !s.Steady() || t.Fired.IsZero() || s.Changes != t.last.Changes || t.steadySince.IsZero() {
		t.steadySince = now
	}
	if s.Obstacle.Reason != t.last.Obstacle.Reason || s.Obstacle.Subject != t.last.Obstacle.Subject ||
		s.Changes != t.last.Changes || s.Down > 0 || t.Fired.IsZero() && !t.started(s) || t.obstacleSince.IsZero() {
		t.obstacleSince = now
	}
	switch {
	case s.New > 0 && s.Steady():
		t.Phase = recording.Settle
	case s.New > 0 && s.Complete:
		t.Phase = recording.Drain
	case s.Stopping > 0 || t.Phase != "" && t.Phase != recording.ScaleUp:
		t.Phase = recording.Replace
	default:
		t.Phase = recording.ScaleUp
	}
	t.last = s
}

func (t *Tracker) judge(s watch.Snapshot, settled bool) *recording.End {
	o := t.Options
	switch {
	case t.TriggerErr != nil && !t.started(s) && (!t.ByCommand || time.Since(t.Fired) > o.SettleTime):
		return &recording.End{Abort: recording.TriggerError, Message: redact.Text(t.TriggerErr.Error())}
	case settled && t.TriggerErr != nil:
		return &recording.End{Stall: recording.CommandFailed, Failed: true, Message: redact.Text(t.TriggerErr.Error())}
	case settled && t.undone(s):
		return &recording.End{Stall: recording.Undone, Failed: true, Message: describeUndo(s.Undo)}
	case settled:
		return &recording.End{}
	case s.Obstacle.Reason != "" && time.Since(t.obstacleSince) > s.StallsAfter(o.StallTimeout):
		return &recording.End{Stall: s.Obstacle.Reason, Failed: s.GaveUp, Message: s.Obstacle.Message}
	case time.Since(t.Began) <= o.Timeout || s.Steady() && !t.Fired.IsZero():
		return nil
	case s.Down > 0:
		return &recording.End{Abort: recording.ClusterLost, Message: "the API server could not be watched when time ran out"}
	case !t.started(s):
		return &recording.End{Abort: recording.NoRollout, Message: fmt.Sprintf("no rollout began within %s", o.Timeout)}
	case s.Obstacle.Reason != "" && (!s.Obstacle.Normal || time.Since(t.obstacleSince) > o.Timeout/2):
		return &recording.End{Stall: s.Obstacle.Reason, Message: s.Obstacle.Message}
	}
	return &recording.End{Stall: recording.TimedOut, Message: fmt.Sprintf("not done after %s: %s",
		o.Timeout, cmp.Or(s.Waiting, "waiting for the command to end"))}
}

// undone reports whether someone took the change back. The user's command may do so on purpose, after a full rollout.
func (t *Tracker) undone(s watch.Snapshot) bool {
	return s.Undo != nil && (!t.ByCommand || !s.Undo.AfterComplete || s.Undo.At.After(t.Fired.Add(commandLag)))
}

func describeUndo(undo *watch.Undo) string {
	if undo.Image != "" {
		return "The change was undone: the image was set back to " + undo.Image + ", as an image trigger or a GitOps controller does."
	}
	return "The change was undone: the earlier pod template was put back, as 'kubectl rollout undo' or a GitOps controller does."
}

func (t *Tracker) settled(s watch.Snapshot, lastDrop time.Time) bool {
	steady, settle := time.Since(t.steadySince), t.Options.SettleTime
	if !s.Steady() || t.Fired.IsZero() {
		return false
	}
	if s.New == 0 {
		return steady > startLimit
	}
	if time.Since(t.lastBurst) <= max(settle, 2*countEvery) {
		return steady > max(min(BurstLimit*settle, longestBurst), SettleLimit*settle)
	}
	quiet := t.Noisy || time.Since(lastDrop) > settle
	return steady > settle && quiet || steady > SettleLimit*settle
}
