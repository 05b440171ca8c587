package monitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
	"github.com/rollprobe/rollprobe/probe/internal/segment"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// watchSkew is how far one watch may lag behind another. A pod's change waits this long for the
	// workload's own, which would show it to be part of a rollout.
	watchSkew = time.Second
	// crashDelay is how long a pod may have been failing before the kubelet reports it.
	crashDelay = 3 * time.Second
	// These limit how long a recording is held back, and its memory.
	longestSegment = 10 * time.Minute
	largestSegment = 8 << 20
)

type watcher interface {
	Snapshot(start time.Time) watch.Snapshot
	MarkReadyPodsOld()
}

// splitter decides where each recording begins and ends. There is one for each rollout, and one for
// each other change of the pods, such as an eviction, a crash or scaling.
type splitter struct {
	*Monitor
	plan     *plan.Plan
	epoch    time.Time
	watcher  watcher
	inbox    *inbox
	observer Observer
	buffer   *segment.Buffer

	// segment is the open one, if any, and began its start. rollout is set when it holds a rollout.
	segment *segment.Segment
	began   time.Time
	rollout *rollout.Tracker
	// joinedLate is set for a rollout that had begun before the load, and unfinished after one that stalled.
	joinedLate, unfinished bool
	changes                int

	// pending is the earliest change of a pod that is not in a segment yet.
	pending                 *podChange
	lastPodChange, lastDrop time.Time
	// gapFrom and gapUntil are the watch's latest gap.
	gapFrom, gapUntil time.Time
	lastWatching      time.Time
	obstacle          watch.Obstacle
	obstacleSince     time.Time
	condition         Condition
	published         bool
}

type podChange struct {
	at time.Time
	// requested is set when a pod was created or deleted. Unlike a crash, that is seen without delay.
	requested bool
}

func newSplitter(p *plan.Plan, m *Monitor, epoch time.Time, w watcher, inbox *inbox, observer Observer) *splitter {
	header := p.Header
	header.Started = epoch
	sp := &splitter{Monitor: m, plan: p, epoch: epoch, watcher: w, inbox: inbox, observer: observer, buffer: segment.New(header)}
	for _, text := range p.Notes {
		sp.buffer.Fact(recording.Fact{Initial: true, Note: &recording.Note{Text: text}})
	}
	for _, fact := range p.Evidence.Facts {
		fact.Initial = true
		sp.buffer.Fact(fact)
	}
	facts, _ := inbox.take()
	for _, fact := range facts {
		sp.buffer.Fact(fact)
	}
	s := w.Snapshot(time.Now())
	if sp.changes = s.Changes; !s.Steady() && (s.Changes > 0 || s.Revisions > 1) {
		sp.joinedLate = true
		sp.openRollout(epoch)
	}
	return sp
}

// tick empties the inbox, and opens or closes a segment. It returns an error when there is nothing to send load to any more.
func (sp *splitter) tick() error {
	// This order makes sure that no fact is later than now, and that the snapshot reflects them all.
	facts, requests := sp.inbox.take()
	now := time.Now()
	s := sp.watcher.Snapshot(sp.began)
	switch {
	case s.Deleted:
		sp.feed(facts, requests)
		return fmt.Errorf("%s was deleted", sp.Workload)
	case s.Desired == 0:
		sp.feed(facts, requests)
		return fmt.Errorf("%s was scaled to zero", sp.Workload)
	}
	sp.observe(s, facts, now)
	opened := sp.open(s, now)
	sp.feed(facts, requests)
	if sp.segment != nil && !opened {
		if sp.judge(s, now); sp.segment == nil {
			sp.watcher.MarkReadyPodsOld()
		}
	}
	// Keep everything from a gap in the watch, as it may turn out that a rollout ran during it.
	if now.Sub(sp.gapUntil) > 2*watchSkew || now.Sub(sp.gapFrom) > longestSegment {
		sp.buffer.Trim(now.Sub(sp.epoch) - sp.options.BaselineTime - watchSkew)
	}
	sp.deliver()
	sp.publish(s, now)
	return nil
}

func (sp *splitter) observe(s watch.Snapshot, facts []recording.Fact, now time.Time) {
	if s.Down > 0 {
		sp.gapFrom, sp.gapUntil = now.Add(-s.Down), now
	} else {
		sp.lastWatching = now
	}
	if s.Obstacle.Reason != sp.obstacle.Reason || s.Obstacle.Subject != sp.obstacle.Subject || s.Changes != sp.changes {
		sp.obstacle, sp.obstacleSince = s.Obstacle, now
	}
	sp.unfinished = sp.unfinished && !s.Complete
	for _, fact := range facts {
		if fact.Pod == nil && fact.Endpoint == nil && (fact.Event == nil || fact.Event.Pod == "" || !fact.Event.Warning) {
			continue
		}
		if sp.lastPodChange = now; sp.segment == nil && sp.pending == nil {
			sp.pending = &podChange{at: sp.epoch.Add(fact.At), requested: fact.Pod != nil && (fact.Pod.Spec != nil || fact.Pod.Deleting)}
		}
	}
}

func (sp *splitter) stalled(s watch.Snapshot) bool {
	return s.Obstacle.Reason != "" && time.Since(sp.obstacleSince) > s.StallsAfter(sp.options.StallTimeout)
}

// open starts a segment if one is due, and reports whether it did.
func (sp *splitter) open(s watch.Snapshot, now time.Time) bool {
	changed := s.Changes > sp.changes
	sp.changes = s.Changes
	switch {
	case sp.rollout != nil:
		return false
	case changed && sp.segment != nil:
		sp.close(s.ChangedAt, recording.End{})
		sp.openRollout(s.ChangedAt)
	case changed && sp.pending != nil && sp.pending.at.Before(s.ChangedAt):
		sp.openRollout(sp.earliest(sp.pending.at))
	case changed:
		sp.openRollout(sp.earliest(s.ChangedAt))
	case sp.pending == nil:
		return false
	case sp.unfinished && sp.pending.requested && s.Revisions > 1 && !sp.stalled(s):
		sp.openRollout(sp.earliest(sp.pending.at))
		sp.segment.Note("This is the rest of a rollout that had stalled.")
	case now.Sub(sp.pending.at) < watchSkew || now.Sub(sp.gapUntil) < watchSkew:
		return false
	default:
		lead := crashDelay
		if sp.pending.requested {
			lead = tickEvery // the endpoint may have changed just before the pod's change was seen
		}
		sp.began = sp.earliest(sp.pending.at).Add(-lead)
		sp.segment, sp.pending = sp.buffer.Open(recording.BetweenRollouts, sp.began.Sub(sp.epoch)), nil
	}
	return true
}

// earliest returns the start of the gap in the watch for something seen just after one, and else the time itself.
func (sp *splitter) earliest(seen time.Time) time.Time {
	if seen.Sub(sp.gapUntil) < watchSkew && sp.gapFrom.Before(seen) {
		return sp.gapFrom
	}
	return seen
}

func (sp *splitter) openRollout(at time.Time) {
	trigger := "none"
	if sp.drill.Load() != nil {
		trigger = "restart"
	}
	sp.began, sp.pending, sp.unfinished = at, nil, false
	sp.segment = sp.buffer.Open(trigger, at.Sub(sp.epoch))
	if sp.segment.Baseline() < sp.options.BaselineTime/2 {
		sp.segment.Note("There was little or no rest before this rollout, so errors that the workload has at rest may be taken for the rollout's.")
	}
	sp.rollout = &rollout.Tracker{Options: sp.options, ChangesBefore: -1, Began: at, Fired: at, Noisy: sp.segment.DroppedBefore > 0}
}

func (sp *splitter) feed(facts []recording.Fact, requests []recording.Request) {
	for _, fact := range facts {
		sp.buffer.Fact(fact)
	}
	for _, request := range requests {
		if request.Dropped() {
			sp.lastDrop = time.Now()
		}
		sp.observer.Request(sp.buffer.Request(request), request)
	}
}

// judge closes the open segment when there is no more to wait for.
func (sp *splitter) judge(s watch.Snapshot, now time.Time) {
	if sp.rollout == nil {
		settle := sp.options.SettleTime
		podsSettled := (s.Stopping == 0 && s.New == s.NewReady || sp.stalled(s)) && s.Down == 0 && now.Sub(sp.lastPodChange) > settle
		dropsEnded := now.Sub(sp.lastDrop) > settle || now.Sub(sp.lastPodChange) > rollout.SettleLimit*settle
		if podsSettled && dropsEnded || now.Sub(sp.began) > longestSegment || sp.segment.Size() > largestSegment {
			sp.close(now, recording.End{})
		}
		return
	}
	// A pause is deliberate, so it counts as a stall only after --timeout.
	if s.Obstacle.Reason == recording.Paused && now.Sub(sp.began) <= sp.options.Timeout {
		s.Obstacle = watch.Obstacle{}
	}
	end := sp.rollout.Update(s, sp.lastDrop)
	switch {
	case end == nil && sp.segment.Size() > largestSegment:
		end = &recording.End{Abort: recording.RecordError, Message: "its recording outgrew 8 MiB, so lower --rate"}
	case end == nil:
		return
	case sp.joinedLate && *end == (recording.End{}):
		end = &recording.End{Abort: recording.JoinedLate}
	}
	sp.unfinished = !s.Complete
	sp.close(now, *end)
}

func (sp *splitter) close(at time.Time, end recording.End) {
	sp.buffer.Close(at.Sub(sp.epoch), end)
	if sp.rollout != nil {
		sp.endDrill()
	}
	sp.segment, sp.rollout, sp.joinedLate = nil, nil, false
}

func (sp *splitter) deliver() {
	for _, done := range sp.buffer.Finished() {
		if done.Rollout || done.Dropped > 0 {
			sp.observer.Recording(done.Recording())
		}
	}
}

func (sp *splitter) publish(s watch.Snapshot, now time.Time) {
	condition := Condition{Watching: now.Sub(sp.lastWatching) < watchSkew, Rolling: sp.rollout != nil || sp.unfinished}
	if condition.Rolling && sp.stalled(s) {
		condition.Stall = s.Obstacle.Reason
	}
	if s.Tuned {
		if condition.Warning = sp.condition.Warning; condition.Warning == "" {
			condition.Warning = tuning.Warning(sp.plan.Targets[0].Workload)
		}
	}
	if sp.rolling.Store(sp.rollout != nil); sp.segment == nil && s.Steady() && !s.Tuned && now.Sub(sp.lastDrop) > sp.options.BaselineTime {
		sp.idle.Store(sp.plan)
	} else {
		sp.idle.Store(nil)
	}
	if condition != sp.condition || !sp.published {
		sp.condition, sp.published = condition, true
		sp.observer.Condition(condition)
	}
}

// finish delivers what is left, once the load has drained.
func (sp *splitter) finish(cause error) {
	sp.feed(sp.inbox.take())
	if sp.segment == nil && sp.pending != nil {
		sp.segment = sp.buffer.Open(recording.BetweenRollouts, sp.pending.at.Sub(sp.epoch)-tickEvery)
	}
	end := recording.End{Abort: recording.Disturbed, Message: cause.Error()}
	if sp.rollout == nil {
		end = recording.End{}
	} else if errors.Is(cause, context.Canceled) {
		end = recording.End{Abort: recording.Interrupted}
	}
	if sp.segment != nil {
		sp.close(time.Now(), end)
	}
	sp.endDrill()
	sp.rolling.Store(false)
	sp.buffer.End(time.Since(sp.epoch))
	sp.deliver()
}
