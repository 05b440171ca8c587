package segment

import (
	"bytes"
	"math"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const endless = time.Duration(math.MaxInt64)

// Segment is one interval of the stream, written as a recording while it grows.
type Segment struct {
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

func newSegment(header recording.Header, trigger string, from time.Duration) *Segment {
	s := &Segment{Rollout: trigger != recording.BetweenRollouts, from: from, trigger: endless, until: endless}
	workload := *header.Workload
	workload.Trigger = trigger
	// Over months the monotonic clock drifts from the wall clock, which Started is on.
	header.Workload, header.Started = &workload, time.Now().Add(from-time.Since(header.Started)).UTC()
	s.writer = recording.NewWriter(&s.data, header)
	return s
}

func (s *Segment) markTrigger(at time.Duration) {
	s.trigger, s.phases = at, phases{starts: []phaseStart{{recording.ScaleUp, at}}, stopping: map[string]bool{}}
	s.fact(recording.Fact{At: at, Trigger: &recording.Trigger{}})
}

func (s *Segment) Note(text string) { s.fact(recording.Fact{Note: &recording.Note{Text: text}}) }

func (s *Segment) fact(fact recording.Fact) {
	if s.Rollout && !fact.Initial && fact.At >= s.trigger {
		s.phases.follow(fact)
	}
	if fact.At = max(0, fact.At-s.from); fact.Gap != nil {
		gap := *fact.Gap
		gap.From, fact.Gap = max(0, gap.From-s.from), &gap
	}
	s.writer.Fact(fact)
}

func (s *Segment) request(r recording.Request) (phase string) {
	before := r.Due < s.trigger
	if phase = recording.Steady; s.Rollout && !before {
		phase = s.phases.at(r.Due)
	}
	if r.Dropped() {
		s.Dropped++
	}
	if before && r.Dropped() {
		s.DroppedBefore++
	} else if before && !r.Unsent {
		s.GoodBefore++
	}
	// A WebSocket's cut is dated back to when it happened, which may be before this segment.
	r.Due, r.Start, r.End = max(0, r.Due-s.from), max(0, r.Start-s.from), max(0, r.End-s.from)
	s.writer.Request(r)
	return phase
}

func (s *Segment) Baseline() time.Duration { return s.trigger - s.from }

func (s *Segment) Size() int { return s.data.Len() }

// Recording returns the whole file of a finished segment. Call it once.
func (s *Segment) Recording() []byte {
	// The baseline can only be judged now: a request that times out finishes long after it was due.
	if s.Rollout && s.end == (recording.End{}) && s.DroppedBefore > s.GoodBefore {
		s.end.Abort = recording.DeadBaseline
	}
	s.writer.Fact(recording.Fact{At: s.until - s.from, End: &s.end})
	_ = s.writer.Flush() // a write to memory cannot fail
	return bytes.Clone(s.data.Bytes())
}

// phases names a rollout's phases while it goes on, as a canary's analysis cannot wait for the report.
// The report can differ: if a rollout starts over, it counts an earlier drain or settle as replace.
type phases struct {
	starts   []phaseStart
	stopping map[string]bool
	complete bool
}

type phaseStart struct {
	name string
	at   time.Duration
}

func (p *phases) follow(fact recording.Fact) {
	last := p.starts[len(p.starts)-1].name
	switch pod := fact.Pod; {
	case fact.Status != nil:
		if p.complete = fact.Status.Complete; last == recording.ScaleUp {
			return
		}
	case pod != nil && pod.Gone:
		delete(p.stopping, pod.UID)
	case pod != nil && pod.Deleting:
		p.stopping[pod.UID] = true
	default:
		return
	}
	now := recording.Settle
	if !p.complete {
		now = recording.Replace
	} else if len(p.stopping) > 0 {
		now = recording.Drain
	}
	if now != last {
		p.starts = append(p.starts, phaseStart{now, fact.At})
	}
}

func (p *phases) at(t time.Duration) string {
	index := len(p.starts) - 1
	for index > 0 && t < p.starts[index].at {
		index--
	}
	return p.starts[index].name
}
