package tape

import (
	"bytes"
	"math"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const endless = time.Duration(math.MaxInt64)

// Clip is one stretch of a tape, written as a recording as it goes.
type Clip struct {
	// Rollout is false for a stretch between rollouts.
	Rollout bool
	// Dropped counts its drops. GoodBefore and DroppedBefore count the requests due before its trigger.
	Dropped, GoodBefore, DroppedBefore int

	from, trigger, until time.Duration
	end                  recording.End
	phases               phases
	data                 bytes.Buffer
	writer               *recording.Writer
}

func newClip(header recording.Header, trigger string, from time.Duration) *Clip {
	c := &Clip{Rollout: trigger != recording.BetweenRollouts, from: from, trigger: endless, until: endless}
	workload := *header.Workload
	workload.Trigger = trigger
	// Over months the monotonic clock drifts from the wall clock, which Started is on.
	header.Workload, header.Started = &workload, time.Now().Add(from-time.Since(header.Started)).UTC()
	c.writer = recording.NewWriter(&c.data, header)
	return c
}

func (c *Clip) markTrigger(at time.Duration) {
	c.trigger, c.phases = at, newPhases(at)
	c.fact(recording.Fact{At: at, Trigger: &recording.Trigger{}})
}

// Note adds something that the reader of its report should know.
func (c *Clip) Note(text string) { c.fact(recording.Fact{Note: &recording.Note{Text: text}}) }

func (c *Clip) fact(fact recording.Fact) {
	if c.Rollout && !fact.Initial && fact.At >= c.trigger {
		c.phases.follow(fact)
	}
	if fact.At = max(0, fact.At-c.from); fact.Gap != nil {
		gap := *fact.Gap
		gap.From, fact.Gap = max(0, gap.From-c.from), &gap
	}
	c.writer.Fact(fact)
}

func (c *Clip) request(r recording.Request) (phase string) {
	before := r.Due < c.trigger
	if phase = recording.Steady; c.Rollout && !before {
		phase = c.phases.at(r.Due)
	}
	if r.Dropped() {
		c.Dropped++
	}
	if before && r.Dropped() {
		c.DroppedBefore++
	} else if before && !r.Unsent {
		c.GoodBefore++
	}
	// A WebSocket's cut is dated back to when it happened, which may be before this clip.
	r.Due, r.Start, r.End = max(0, r.Due-c.from), max(0, r.Start-c.from), max(0, r.End-c.from)
	c.writer.Request(r)
	return phase
}

// Baseline is how much of it comes before its trigger.
func (c *Clip) Baseline() time.Duration { return c.trigger - c.from }

// Size is about how many bytes it has so far.
func (c *Clip) Size() int { return c.data.Len() }

// Recording returns the whole file of a finished clip. Call it once.
func (c *Clip) Recording() []byte {
	// Only now is the baseline whole: a request that times out finishes long after it was due.
	if c.Rollout && c.end == (recording.End{}) && c.DroppedBefore > c.GoodBefore {
		c.end.Abort = recording.DeadBaseline
	}
	c.writer.Fact(recording.Fact{At: c.until - c.from, End: &c.end})
	_ = c.writer.Flush() // memory takes every write
	return bytes.Clone(c.data.Bytes())
}
