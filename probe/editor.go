package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/tape"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// A pod's change is held for stirWait, in case it is a rollout's whose cause another watch has yet to show.
	stirWait = time.Second
	// crashLead is how long a pod may have been failing when the kubelet says so.
	crashLead = 3 * time.Second
	// longestStir and largestClip bound a recording's delay and its memory.
	longestStir = 10 * time.Minute
	largestClip = 8 << 20
)

// watcher is what an editor needs of a watch.Watcher.
type watcher interface {
	Snapshot(start time.Time) watch.Snapshot
	Rest()
}

// editor decides where a monitor's tape is cut: around each rollout, and around each other stir of
// the pods, such as an eviction, a crash or a change of scale.
type editor struct {
	*Monitor
	plan     *Plan
	epoch    time.Time
	watcher  watcher
	news     *inbox
	observer Observer
	tape     *tape.Tape

	// clip is open since began. rollout judges it, if it is a rollout's.
	clip    *tape.Clip
	began   time.Time
	rollout *rollout
	// joinedLate is set for a rollout that had begun before the load, and unfinished after one that stalled.
	joinedLate, unfinished bool
	changes                int

	// stir is the first change of a pod that no clip has yet.
	stir               *stir
	lastStir, lastDrop time.Time
	// blindFrom and blindUntil are the watch's latest gap.
	blindFrom, blindUntil time.Time
	lastSeeing            time.Time
	obstacle              watch.Obstacle
	obstacleSince         time.Time
	condition             Condition
	published             bool
}

type stir struct {
	at time.Time
	// ordered is set when a pod was made or deleted, which is seen as it happens.
	ordered bool
}

func newEditor(plan *Plan, m *Monitor, epoch time.Time, w watcher, news *inbox, observer Observer) *editor {
	header := plan.Header
	header.Started = epoch
	e := &editor{Monitor: m, plan: plan, epoch: epoch, watcher: w, news: news, observer: observer, tape: tape.New(header)}
	for _, text := range plan.Notes {
		e.tape.Fact(recording.Fact{Initial: true, Note: &recording.Note{Text: text}})
	}
	if plan.unread != "" {
		e.tape.Fact(recording.Fact{Initial: true, Counters: &recording.Counters{Problem: plan.unread}})
	}
	facts, _ := news.take()
	for _, fact := range facts {
		e.tape.Fact(fact)
	}
	s := w.Snapshot(time.Now())
	if e.changes = s.Changes; !s.Steady() && (s.Changes > 0 || s.Revisions > 1) {
		e.joinedLate = true
		e.openRollout(epoch)
	}
	return e
}

// turn takes in the news. It returns an error when there is nothing to send load to any more.
func (e *editor) turn() error {
	// In this order, nothing in the news is later than now, and the snapshot knows all of it.
	facts, requests := e.news.take()
	now := time.Now()
	s := e.watcher.Snapshot(e.began)
	switch {
	case s.Deleted:
		e.feed(facts, requests)
		return fmt.Errorf("%s was deleted", e.Workload)
	case s.Desired == 0:
		e.feed(facts, requests)
		return fmt.Errorf("%s was scaled to zero", e.Workload)
	}
	e.notice(s, facts, now)
	opened := e.open(s, now)
	e.feed(facts, requests)
	if e.clip != nil && !opened {
		if e.judge(s, now); e.clip == nil {
			e.watcher.Rest()
		}
	}
	// After a gap, what looks like rest may turn out to have been a rollout.
	if now.Sub(e.blindUntil) > 2*stirWait || now.Sub(e.blindFrom) > longestStir {
		e.tape.Trim(now.Sub(e.epoch) - e.options.BaselineTime - stirWait)
	}
	e.deliver()
	e.publish(s, now)
	return nil
}

func (e *editor) notice(s watch.Snapshot, facts []recording.Fact, now time.Time) {
	if s.Blind > 0 {
		e.blindFrom, e.blindUntil = now.Add(-s.Blind), now
	} else {
		e.lastSeeing = now
	}
	if s.Obstacle.Reason != e.obstacle.Reason || s.Obstacle.Subject != e.obstacle.Subject || s.Changes != e.changes {
		e.obstacle, e.obstacleSince = s.Obstacle, now
	}
	e.unfinished = e.unfinished && !s.Complete
	for _, fact := range facts {
		if fact.Pod == nil && fact.Endpoint == nil && (fact.Event == nil || fact.Event.Pod == "" || !fact.Event.Warning) {
			continue
		}
		if e.lastStir = now; e.clip == nil && e.stir == nil {
			e.stir = &stir{at: e.epoch.Add(fact.At), ordered: fact.Pod != nil && (fact.Pod.Spec != nil || fact.Pod.Deleting)}
		}
	}
}

func (e *editor) stalled(s watch.Snapshot) bool {
	return s.Obstacle.Reason != "" && time.Since(e.obstacleSince) > s.Patience(e.options.StallTimeout)
}

// open starts a clip if one is due, and reports whether it did.
func (e *editor) open(s watch.Snapshot, now time.Time) bool {
	changed := s.Changes > e.changes
	e.changes = s.Changes
	switch {
	case e.rollout != nil:
		return false
	case changed && e.clip != nil:
		e.close(s.ChangedAt, recording.End{})
		e.openRollout(s.ChangedAt)
	case changed && e.stir != nil && e.stir.at.Before(s.ChangedAt):
		e.openRollout(e.earliest(e.stir.at))
	case changed:
		e.openRollout(e.earliest(s.ChangedAt))
	case e.stir == nil:
		return false
	case e.unfinished && e.stir.ordered && s.Revisions > 1 && !e.stalled(s):
		e.openRollout(e.earliest(e.stir.at))
		e.clip.Note("This is the rest of a rollout that had stalled.")
	case now.Sub(e.stir.at) < stirWait || now.Sub(e.blindUntil) < stirWait:
		return false
	default:
		lead := crashLead
		if e.stir.ordered {
			lead = monitorEvery // the endpoint's watch may have been quicker
		}
		e.began = e.earliest(e.stir.at).Add(-lead)
		e.clip, e.stir = e.tape.Open(recording.BetweenRollouts, e.began.Sub(e.epoch)), nil
	}
	return true
}

// earliest is when something that was seen at a time may have happened.
func (e *editor) earliest(seen time.Time) time.Time {
	if seen.Sub(e.blindUntil) < stirWait && e.blindFrom.Before(seen) {
		return e.blindFrom
	}
	return seen
}

func (e *editor) openRollout(at time.Time) {
	trigger := "none"
	if e.drill.Load() != nil {
		trigger = "restart"
	}
	e.began, e.stir, e.unfinished = at, nil, false
	e.clip = e.tape.Open(trigger, at.Sub(e.epoch))
	if e.clip.Baseline() < e.options.BaselineTime/2 {
		e.clip.Note("There was little or no rest before this rollout, so errors that the workload has at rest may be taken for the rollout's.")
	}
	e.rollout = &rollout{
		options: e.options, changes: -1, began: at, fired: at, noisy: e.clip.DroppedBefore > 0,
		lastDrop: func() time.Time { return e.lastDrop },
	}
}

func (e *editor) feed(facts []recording.Fact, requests []recording.Request) {
	for _, fact := range facts {
		e.tape.Fact(fact)
	}
	for _, request := range requests {
		if request.Dropped() {
			e.lastDrop = time.Now()
		}
		e.observer.Request(e.tape.Request(request), request)
	}
}

// judge closes the open clip when there is no more to wait for.
func (e *editor) judge(s watch.Snapshot, now time.Time) {
	if e.rollout == nil {
		settle := e.options.SettleTime
		calm := (s.Stopping == 0 && s.New == s.NewReady || e.stalled(s)) && s.Blind == 0 && now.Sub(e.lastStir) > settle
		quiet := now.Sub(e.lastDrop) > settle || now.Sub(e.lastStir) > settleLimit*settle
		if calm && quiet || now.Sub(e.began) > longestStir || e.clip.Size() > largestClip {
			e.close(now, recording.End{})
		}
		return
	}
	// A pause is somebody's decision, and no failure before the time is up.
	if s.Obstacle.Reason == recording.Paused && now.Sub(e.began) <= e.options.Timeout {
		s.Obstacle = watch.Obstacle{}
	}
	e.rollout.track(s)
	end := e.rollout.judge(s)
	switch {
	case end == nil && e.clip.Size() > largestClip:
		end = &recording.End{Abort: recording.RecordError, Message: "its recording outgrew 8 MiB, so lower --rate"}
	case end == nil:
		return
	case e.joinedLate && *end == (recording.End{}):
		end = &recording.End{Abort: recording.JoinedLate}
	}
	e.unfinished = !s.Complete
	e.close(now, *end)
}

func (e *editor) close(at time.Time, end recording.End) {
	e.tape.Close(at.Sub(e.epoch), end)
	if e.rollout != nil {
		e.endDrill()
	}
	e.clip, e.rollout, e.joinedLate = nil, nil, false
}

func (e *editor) deliver() {
	for _, clip := range e.tape.Finished() {
		if clip.Rollout || clip.Dropped > 0 {
			e.observer.Recording(clip.Recording())
		}
	}
}

func (e *editor) publish(s watch.Snapshot, now time.Time) {
	condition := Condition{Watching: now.Sub(e.lastSeeing) < stirWait, Rolling: e.rollout != nil || e.unfinished}
	if condition.Rolling && e.stalled(s) {
		condition.Stall = s.Obstacle.Reason
	}
	if s.Tuned {
		if condition.Warning = e.condition.Warning; condition.Warning == "" {
			condition.Warning = tuning.Warning(e.plan.workload)
		}
	}
	if e.rolling.Store(e.rollout != nil); e.clip == nil && s.Steady() && !s.Tuned && now.Sub(e.lastDrop) > e.options.BaselineTime {
		e.resting.Store(e.plan)
	} else {
		e.resting.Store(nil)
	}
	if condition != e.condition || !e.published {
		e.condition, e.published = condition, true
		e.observer.Condition(condition)
	}
}

// finish delivers what is left, once the load has drained.
func (e *editor) finish(cause error) {
	e.feed(e.news.take())
	if e.clip == nil && e.stir != nil {
		e.clip = e.tape.Open(recording.BetweenRollouts, e.stir.at.Sub(e.epoch)-monitorEvery)
	}
	end := recording.End{Abort: recording.Disturbed, Message: cause.Error()}
	if e.rollout == nil {
		end = recording.End{}
	} else if errors.Is(cause, context.Canceled) {
		end = recording.End{Abort: recording.Interrupted}
	}
	if e.clip != nil {
		e.close(time.Now(), end)
	}
	e.endDrill()
	e.rolling.Store(false)
	e.tape.End(time.Since(e.epoch))
	e.deliver()
}
