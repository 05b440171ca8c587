package cause

import (
	"fmt"
	"math"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// background: it failed at this rate before the trigger too.
var background = cause{
	name: "background",
	inRun: func(in *inquiry, d *Drop) strength {
		c := d.class
		switch {
		case in.leftByEarlierRollout(d):
			return ruledOut
		case in.predatesTrigger(d):
			return certain
		case c.before == 0 || c.lasting && d.End >= in.firstNew:
			return ruledOut
		case in.standsOut(d):
			return possible
		}
		return strong
	},
	advise: func(in *inquiry, f *Finding) {
		before := count(f.Drops, in.predatesTrigger)
		f.Evidence = fmt.Sprintf("%s of the %s sent before the trigger failed too (%s), so these are not the rollout's.",
			words.Number(before), words.Count(in.ByPhase[0].Sent, "request"), errorsOf(f.Drops))
		f.Fix = "Mend what fails at rest first. If these answers are expected, allow them with --expect-status, " +
			"or budget for them with --max-dropped-ratio."
	},
}

// class is the drops with one error.
type class struct {
	starts []time.Duration
	// before counts those that predate the trigger, and rate is a generous estimate of their share.
	before int
	rate   float64
	// lasting is set when they went on after the rollout, above that rate.
	lasting bool
	// inCalm counts those sent in the calm, and justBeforeNew those in the second before a new pod was first ready.
	inCalm, justBeforeNew int
	// waitedInCalm counts those of inCalm that may have waited for a connection.
	waitedInCalm int
}

func (c *class) during(span timeline.Span) int {
	index := func(t time.Duration) int {
		return sort.Search(len(c.starts), func(i int) bool { return c.starts[i] >= t })
	}
	return max(0, index(span.To)-index(span.From))
}

// mostlyWaited allows for a few quick errors: a node that gives up on a dead address fails every connection that waits for it.
func (c *class) mostlyWaited() bool { return 2*c.waitedInCalm > c.inCalm }

// predatesTrigger leaves out a request that was merely in flight at the trigger.
func (in *inquiry) predatesTrigger(d *Drop) bool {
	stuck := d.Error == recording.Timeout || d.Stage == recording.Connecting
	return d.End <= in.Trigger || stuck && d.Start+3*in.usualLatency < in.Trigger
}

func (in *inquiry) classify() {
	classes := map[string]*class{}
	for i := range in.drops {
		d := &in.drops[i]
		if classes[d.Error] == nil {
			classes[d.Error] = &class{}
		}
		c := classes[d.Error]
		d.class = c
		if c.starts = append(c.starts, d.Start); in.predatesTrigger(d) {
			c.before++
		}
		if in.calm.Holds(d.Start) && in.mayHaveWaited(d) {
			c.waitedInCalm++
		}
	}
	for _, c := range classes {
		seen := float64(c.before)
		c.rate = (seen + math.Sqrt(seen)) / float64(max(1, in.ByPhase[0].Sent))
		c.inCalm, c.justBeforeNew = c.during(in.calm), c.during(timeline.Span{From: in.firstNew - time.Second, To: in.firstNew})
		c.lasting = in.lasts(c)
		in.anyLasting = in.anyLasting || c.lasting
	}
}

// standsOut reports whether more of d's error came around it than the baseline's rate explains.
func (in *inquiry) standsOut(d *Drop) bool {
	c := d.class
	around := timeline.Span{From: d.Start, To: d.Start}.Widen(max(400*time.Millisecond, 20*in.Interval()))
	// d itself was chosen for being a drop, so it is no evidence.
	return stats.Exceeds(c.during(around)-1, c.rate*float64(in.During(around).Sent))
}

// strays reports whether d's error also came when no pod was changing, so that its time alone proves nothing.
func (in *inquiry) strays(d *Drop) bool { return d.class.inCalm > 0 }
