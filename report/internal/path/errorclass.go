package path

import (
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// ErrorClass sums up the drops that have the same error.
type ErrorClass struct {
	// Before counts those that predate the trigger, and rate is a high estimate of their share of the baseline.
	Before int
	rate   float64
	// Lasting is set when they went on after the rollout, above that rate.
	Lasting bool
	// InSteady counts those sent in Path.Steady, and JustBeforeNew those in the second before the first new pod was ready.
	InSteady, JustBeforeNew int

	// slowInSteady counts those of InSteady that may have waited for a connection.
	slowInSteady int
	starts       []time.Duration
}

func (c *ErrorClass) during(span timeline.Span) int {
	from, _ := slices.BinarySearch(c.starts, span.From)
	to, _ := slices.BinarySearch(c.starts, span.To)
	return max(0, to-from)
}

func (c *ErrorClass) last() time.Duration { return c.starts[len(c.starts)-1] }

// mostlySlow asks only for a majority: when a node gives up on a dead address, it fails even the newest waiting connection at once.
func (c *ErrorClass) mostlySlow() bool { return 2*c.slowInSteady > c.InSteady }

func (p *Path) classifyErrors() {
	classes := map[string]*ErrorClass{}
	for i := range p.Drops {
		d := &p.Drops[i]
		d.Class = stats.Entry(classes, d.Error)
		if d.Class.starts = append(d.Class.starts, d.Start); p.PredatesTrigger(d) {
			d.Class.Before++
		}
		slow := d.MetSilence() || d.Is(Silence) && d.Took() > 2*p.RoundTrip+100*time.Millisecond
		if slow && p.Steady.Holds(d.Start) {
			d.Class.slowInSteady++
		}
	}
	for _, c := range classes {
		seen := float64(c.Before)
		c.rate = (seen + math.Sqrt(seen)) / float64(max(1, p.ByPhase[0].Sent))
		c.InSteady, c.JustBeforeNew = c.during(p.Steady), c.during(timeline.Span{From: p.FirstNewReady - time.Second, To: p.FirstNewReady})
		c.Lasting = p.lasts(c)
		p.AnyLasting = p.AnyLasting || c.Lasting
	}
}

// PredatesTrigger reports whether d failed before the trigger, or was already stuck by then and not merely in flight.
func (p *Path) PredatesTrigger(d *Drop) bool {
	stuck := d.Error == recording.Timeout || d.Stage == recording.Connecting
	return d.End <= p.Trigger || stuck && d.Start+3*p.RoundTrip < p.Trigger
}

func (p *Path) lasts(c *ErrorClass) bool {
	expected := c.rate * float64(p.During(p.Steady).Sent)
	if p.FirstNewReady >= timeline.Never || c.InSteady < 2 || c.Before > 0 && !stats.Exceeds(c.InSteady, expected) {
		return false
	}
	// A pod that is warming up fails all of its requests, then recovers. A lasting fault goes on to the end, or fails far fewer.
	share := float64(c.InSteady) / float64(max(1, p.During(timeline.Span{From: p.Steady.From, To: c.last()}).Sent))
	return p.NearEnd(c.last()) || share < 0.2/float64(max(1, p.UsualReady))
}

// StandsOut reports whether d's error was more common around d than its rate in the baseline explains.
func (p *Path) StandsOut(d *Drop) bool {
	around := timeline.At(d.Start).Widen(max(400*time.Millisecond, 20*p.Interval()))
	// d itself does not count, as the span was chosen to hold it.
	return stats.Exceeds(d.Class.during(around)-1, d.Class.rate*float64(p.During(around).Sent))
}
