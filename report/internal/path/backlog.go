package path

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// findBacklog finds the time-outs that began while too few pods carried the load, and went on until their queues had cleared.
func (p *Path) findBacklog() {
	p.Backlog = timeline.At(timeline.Never)
	cut, scaledDown := p.ScaledDown()
	series := timeline.At(-timeline.Never)
	for _, d := range p.dropsFrom(p.Trigger) {
		switch {
		case !d.Is(Hang):
		case d.Start <= series.To+UsualLag:
			series.To = d.Start
		case p.Backlog.Happened():
			return
		default:
			series = timeline.At(d.Start)
			// A queue grows before it times requests out. A pod that is still starting makes them hang from the first.
			grew := p.RaisedLatency(timeline.Span{From: d.Start - UsualLag, To: d.Start}) > 0
			if p.HadFewerPods(d.Start) && (grew || d.Start > cut.At) {
				p.Backlog = series
			}
		}
		if p.Backlog.Happened() {
			p.Backlog = series
		}
	}
	// With every pod back, a queue that never clears points to a slower version.
	if p.Backlog.Happened() && p.NearEnd(p.Backlog.To) && !scaledDown {
		p.Backlog = timeline.At(timeline.Never)
	}
}

// HadFewerPods reports whether, just before t, some pods were ready but fewer than at the trigger.
func (p *Path) HadFewerPods(t time.Duration) bool {
	fewest := p.FewestReady(timeline.Span{From: t - UsualLag, To: t + p.Work})
	return fewest > 0 && fewest < p.UsualReady
}

// RaisedLatency returns the mean latency of the good requests in a span if it is far above the baseline's, or else 0.
func (p *Path) RaisedLatency(during timeline.Span) time.Duration {
	const noise = 50 * time.Millisecond // what a busy machine adds on the lab
	if latency := p.During(during).MeanLatency(); latency > 2*p.During(p.Phases[0].Span).MeanLatency()+noise {
		return latency
	}
	return 0
}

// InBacklog reports whether d timed out in the Backlog.
func (p *Path) InBacklog(d *Drop) bool { return d.Is(Hang) && !d.StaleNAT && p.Backlog.Holds(d.Start) }
