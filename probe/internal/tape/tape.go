// Package tape cuts an endless stream of facts and requests into recordings that stand alone.
//
// Clips never overlap, and a request goes to the one in which it was due. So each drop is in
// exactly one clip, and only good requests are ever thrown away.
package tape

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// restLength is how much is gathered after a drop at rest, so that a failing target is not analysed without pause.
const restLength = 10 * time.Second

// Tape is for one goroutine. Its times count from its header's start.
type Tape struct {
	header recording.Header
	// scene is how things stood at cursor. What came later waits in facts and requests,
	// unless a clip is open: then the scene is current, and nothing waits.
	scene    scene
	cursor   time.Duration
	facts    []recording.Fact
	requests []recording.Request
	// clips are in order. Only the last can be open.
	clips []*Clip

	// Every request due up to horizon has finished. next is the first that has not, and ahead holds later ones that have.
	horizon time.Duration
	next    uint64
	ahead   map[uint64]time.Duration
}

// New returns a tape for requests that are numbered from 0.
func New(header recording.Header) *Tape {
	return &Tape{header: header, scene: newScene(), ahead: map[uint64]time.Duration{}}
}

func (t *Tape) open() *Clip {
	if last := len(t.clips) - 1; last >= 0 && t.clips[last].until == endless {
		return t.clips[last]
	}
	return nil
}

// Fact takes a fact, which may come late.
func (t *Tape) Fact(fact recording.Fact) {
	if t.open() == nil && fact.At >= t.cursor && !fact.Initial {
		t.facts = append(t.facts, fact)
		return
	}
	for _, clip := range t.clips {
		// A later clip began without it, and needs it unless it is a count.
		if fact.At < clip.until && (fact.At >= clip.from || fact.Turnover == nil) {
			clip.fact(fact)
		}
	}
	t.scene.apply(fact)
}

// Request takes a finished request, and returns the phase in which it was due.
func (t *Tape) Request(request recording.Request) string {
	t.ahead[request.Seq] = request.Due
	for due, finished := t.ahead[t.next]; finished; due, finished = t.ahead[t.next] {
		delete(t.ahead, t.next)
		t.horizon, t.next = max(t.horizon, due), t.next+1
	}
	for _, clip := range t.clips {
		if request.Due < clip.until {
			return clip.request(request)
		}
	}
	t.requests = append(t.requests, request)
	return recording.Steady
}

// Open starts a clip with all that waits, and returns it. The last one must have been closed.
// trigger is the word for its header, and at is when its rollout or other change began.
func (t *Tape) Open(trigger string, at time.Duration) *Clip {
	clip := t.begin(trigger)
	clip.markTrigger(max(at, t.cursor))
	t.advance(endless, clip)
	return clip
}

// Close ends the open clip. Nothing that it has taken is later than at.
func (t *Tape) Close(at time.Duration, end recording.End) {
	clip := t.open()
	clip.until, clip.end, t.cursor = at, end, at
}

func (t *Tape) begin(trigger string) *Clip {
	clip := newClip(t.header, trigger, t.cursor)
	for _, fact := range t.scene.facts(t.cursor) {
		clip.fact(fact)
	}
	t.clips = append(t.clips, clip)
	return clip
}

// Trim lets go of what waits from before a time. If it has drops, it becomes a clip.
func (t *Tape) Trim(before time.Duration) {
	before = min(before, t.horizon)
	switch {
	case t.open() != nil || before <= t.cursor:
	case !t.droppedBefore(before):
		t.advance(before, nil)
		t.cursor = before
	case before-t.cursor >= restLength:
		t.cutAtRest(before)
	}
}

func (t *Tape) droppedBefore(at time.Duration) bool {
	return slices.ContainsFunc(t.requests, func(r recording.Request) bool { return r.Due < at && r.Dropped() })
}

func (t *Tape) cutAtRest(at time.Duration) {
	t.advance(at, t.begin(recording.BetweenRollouts))
	t.Close(at, recording.End{})
}

// advance moves what waits from before a time into a clip, which may be nil.
func (t *Tape) advance(to time.Duration, clip *Clip) {
	t.facts = slices.DeleteFunc(t.facts, func(fact recording.Fact) bool {
		if fact.At >= to {
			return false
		}
		if t.scene.apply(fact); clip != nil {
			clip.fact(fact)
		}
		return true
	})
	t.requests = slices.DeleteFunc(t.requests, func(request recording.Request) bool {
		if request.Due < to && clip != nil {
			clip.request(request)
		}
		return request.Due < to
	})
}

// Finished returns the closed clips that have all their requests, each once.
func (t *Tape) Finished() (clips []*Clip) {
	for len(t.clips) > 0 && t.clips[0].until <= t.horizon {
		clips, t.clips = append(clips, t.clips[0]), slices.Delete(t.clips, 0, 1)
	}
	return clips
}

// End says that nothing more will come, so that Finished gives all that is left. No clip may be open.
func (t *Tape) End(at time.Duration) {
	if t.horizon = at; t.droppedBefore(at) {
		t.cutAtRest(at)
	}
}
