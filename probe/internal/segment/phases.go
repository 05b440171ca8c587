package segment

import (
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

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

func newPhases(trigger time.Duration) phases {
	return phases{starts: []phaseStart{{recording.ScaleUp, trigger}}, stopping: map[string]bool{}}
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
