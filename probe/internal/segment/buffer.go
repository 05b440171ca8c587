// Package segment splits an endless stream of facts and requests into self-contained recordings.
//
// Segments never overlap, and a request goes to the one in which it was due. So each drop is in
// exactly one segment, and only good requests are ever thrown away.
package segment

import (
	"maps"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// shortestIdle is the least length of a segment in which no pod changed, so that a failing target is not analysed constantly.
const shortestIdle = 10 * time.Second

// Buffer holds the recent facts and requests until they go into a segment. It is for one goroutine.
// Its times count from its header's start.
type Buffer struct {
	header recording.Header
	// state is the cluster's state at cursor, and facts and requests hold what came later.
	// While a segment is open, everything goes straight into it, and state is current.
	state    state
	cursor   time.Duration
	facts    []recording.Fact
	requests []recording.Request
	// segments are in order. Only the last can be open.
	segments []*Segment

	// Every request due up to finishedUntil has finished. next numbers the first unfinished one, and ahead holds
	// the due times of the later ones that have finished.
	finishedUntil time.Duration
	next          uint64
	ahead         map[uint64]time.Duration
}

// New returns a buffer for requests that are numbered from 0.
func New(header recording.Header) *Buffer {
	empty := state{pods: map[string]*podState{}, endpoints: map[string]*recording.Endpoint{}}
	return &Buffer{header: header, state: empty, ahead: map[uint64]time.Duration{}}
}

func (b *Buffer) open() *Segment {
	if last := len(b.segments) - 1; last >= 0 && b.segments[last].until == endless {
		return b.segments[last]
	}
	return nil
}

// Fact takes a fact, which may come late.
func (b *Buffer) Fact(fact recording.Fact) {
	if b.open() == nil && fact.At >= b.cursor && !fact.Initial {
		b.facts = append(b.facts, fact)
		return
	}
	for _, segment := range b.segments {
		// A late fact also goes into later segments, whose initial state lacks it. A Turnover is a count, so it goes into one only.
		if fact.At < segment.until && (fact.At >= segment.from || fact.Turnover == nil) {
			segment.fact(fact)
		}
	}
	b.state.apply(fact)
}

// Request takes a finished request, and returns the phase in which it was due.
func (b *Buffer) Request(request recording.Request) string {
	b.ahead[request.Seq] = request.Due
	for due, finished := b.ahead[b.next]; finished; due, finished = b.ahead[b.next] {
		delete(b.ahead, b.next)
		b.finishedUntil, b.next = max(b.finishedUntil, due), b.next+1
	}
	for _, segment := range b.segments {
		if request.Due < segment.until {
			return segment.request(request)
		}
	}
	b.requests = append(b.requests, request)
	return recording.Steady
}

// Open starts a segment with all that is buffered. The previous one must have been closed.
// trigger is its Workload.Trigger, and at is when its rollout or other change began.
func (b *Buffer) Open(trigger string, at time.Duration) *Segment {
	segment := b.begin(trigger)
	segment.markTrigger(max(at, b.cursor))
	b.advance(endless, segment)
	return segment
}

// Close ends the open segment. Nothing in it may be later than at.
func (b *Buffer) Close(at time.Duration, end recording.End) {
	segment := b.open()
	segment.until, segment.end, b.cursor = at, end, at
}

func (b *Buffer) begin(trigger string) *Segment {
	segment := newSegment(b.header, trigger, b.cursor)
	for _, fact := range b.state.facts(b.cursor) {
		segment.fact(fact)
	}
	b.segments = append(b.segments, segment)
	return segment
}

// Trim discards what is buffered from before a time. If that has drops, it becomes a segment instead.
func (b *Buffer) Trim(before time.Duration) {
	before = min(before, b.finishedUntil)
	switch {
	case b.open() != nil || before <= b.cursor:
	case !b.droppedBefore(before):
		b.advance(before, nil)
		b.cursor = before
	case before-b.cursor >= shortestIdle:
		b.cutIdle(before)
	}
}

func (b *Buffer) droppedBefore(at time.Duration) bool {
	return slices.ContainsFunc(b.requests, func(r recording.Request) bool { return r.Due < at && r.Dropped() })
}

func (b *Buffer) cutIdle(at time.Duration) {
	b.advance(at, b.begin(recording.BetweenRollouts))
	b.Close(at, recording.End{})
}

// advance moves what is buffered from before a time into a segment, or discards it if segment is nil.
func (b *Buffer) advance(to time.Duration, segment *Segment) {
	b.facts = slices.DeleteFunc(b.facts, func(fact recording.Fact) bool {
		if fact.At >= to {
			return false
		}
		if b.state.apply(fact); segment != nil {
			segment.fact(fact)
		}
		return true
	})
	b.requests = slices.DeleteFunc(b.requests, func(request recording.Request) bool {
		if request.Due < to && segment != nil {
			segment.request(request)
		}
		return request.Due < to
	})
}

// Finished returns the closed segments that have all their requests, each once.
func (b *Buffer) Finished() (segments []*Segment) {
	for len(b.segments) > 0 && b.segments[0].until <= b.finishedUntil {
		segments, b.segments = append(segments, b.segments[0]), slices.Delete(b.segments, 0, 1)
	}
	return segments
}

// End says that nothing more will come, so that Finished gives all that is left. No segment may be open.
func (b *Buffer) End(at time.Duration) {
	if b.finishedUntil = at; b.droppedBefore(at) {
		b.cutIdle(at)
	}
}

// state is the latest fact about each thing that still exists.
type state struct {
	status    *recording.Status
	pods      map[string]*podState
	endpoints map[string]*recording.Endpoint
	// lastStop is the latest Killing event, as that pod may have left stale NAT entries.
	lastStop *recording.Fact
	// permanent are the few facts that go into every segment.
	permanent []recording.Fact
}

type podState struct {
	state  recording.Pod
	checks map[int]recording.Fact
}

func (s *state) apply(fact recording.Fact) {
	switch {
	case fact.Status != nil:
		s.status = fact.Status
	case fact.Pod != nil:
		s.applyPod(*fact.Pod)
	case fact.Endpoint != nil && fact.Endpoint.Serving:
		s.endpoints[fact.Endpoint.Pod] = fact.Endpoint
	case fact.Endpoint != nil:
		delete(s.endpoints, fact.Endpoint.Pod)
	case fact.Check != nil && !fact.Check.Asked:
		if pod := s.pods[fact.Check.Pod]; pod != nil && fact.At >= pod.checks[fact.Check.Port].At {
			pod.checks[fact.Check.Port] = fact
		}
	case fact.Event != nil && fact.Event.Reason == "Killing":
		if s.lastStop == nil || fact.At-fact.Event.Age > s.lastStop.At-s.lastStop.Event.Age {
			s.lastStop = &fact
		}
	case fact.Note != nil, fact.Sender != nil, fact.Counters != nil:
		s.permanent = append(s.permanent, fact)
	}
}

func (s *state) applyPod(state recording.Pod) {
	pod := s.pods[state.UID]
	switch {
	case state.Gone:
		delete(s.pods, state.UID)
	case pod == nil:
		s.pods[state.UID] = &podState{state, map[int]recording.Fact{}}
	default:
		state.Spec = pod.state.Spec // only a pod's first fact has it
		pod.state = state
	}
}

// facts returns the state as the initial facts of a watch that starts at a time.
func (s *state) facts(at time.Duration) []recording.Fact {
	facts := slices.Clone(s.permanent)
	if s.status != nil {
		facts = append(facts, recording.Fact{Status: s.status})
	}
	for _, pod := range s.pods {
		facts = slices.AppendSeq(append(facts, recording.Fact{Pod: new(pod.state)}), maps.Values(pod.checks))
	}
	for _, endpoint := range s.endpoints {
		facts = append(facts, recording.Fact{Endpoint: endpoint})
	}
	if s.lastStop != nil {
		stop := *s.lastStop.Event
		if stop.Pod, stop.Age = "", stop.Age+at-s.lastStop.At; stop.Age <= watch.NATMemory {
			facts = append(facts, recording.Fact{Event: &stop})
		}
	}
	for i := range facts {
		facts[i].At, facts[i].Initial = at, true
	}
	return facts
}
