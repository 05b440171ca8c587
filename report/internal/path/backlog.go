package path

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// findBacklogs finds the time-outs that began while too few pods carried the load, and went on until their queues had cleared.
func (p *Path) findBacklogs() {
	var series []timeline.Span
	for _, d := range p.dropsFrom(p.Trigger) {
		switch last := len(series) - 1; {
		case !d.Is(Hang):
		case last >= 0 && d.Start <= series[last].To+UsualLag:
			series[last].To = d.Start
		default:
			series = append(series, timeline.At(d.Start))
		}
	}
	cut, scaledDown := p.ScaledDown()
	for _, span := range series {
		// A queue grows before it times requests out, whereas a pod that is still starting makes them hang from the first.
		grew := p.RaisedLatency(timeline.Span{From: span.From - UsualLag, To: span.From}) > 0
		// With every pod back, a queue that never clears points to a slower version.
		if p.HadFewerPods(span.From) && (scaledDown && span.From > cut.At || grew && !p.NearEnd(span.To)) {
			p.backlogs = append(p.backlogs, span)
		}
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

// InBacklog reports whether d timed out in a queue that grew while there were too few pods.
func (p *Path) InBacklog(d *Drop) bool {
	return d.Is(Hang) && !d.StaleNAT && timeline.At(d.Start).MeetsAny(p.backlogs)
}
