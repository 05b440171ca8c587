package cause

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// overload: the remaining pods could not carry the load.
var overload = cause{
	name: "overload",
	inRun: func(a *analysis, d *path.Drop) strength {
		// A queue takes a while to clear after the pods are back.
		const backlog = 15 * time.Second
		shed := d.HasStatus(http.StatusServiceUnavailable, http.StatusTooManyRequests)
		if !shed && !d.Is(path.Hang|path.Silence) {
			return ruledOut
		}
		fewerPodsWithin := func(past time.Duration) bool {
			fewest := a.FewestReady(timeline.Span{From: d.Start - past, To: d.End})
			return fewest > 0 && fewest < a.UsualReady
		}
		reachedLivePod := d.Is(path.Hang|path.BadAnswer) || d.Reached != nil && d.Start < d.Reached.Signalled.From
		queued := reachedLivePod && !d.StaleNAT && a.raisedLatency(d.Start) > 0 && fewerPodsWithin(backlog)
		if queued || shed && fewerPodsWithin(path.UsualLag) && !d.Class.Lasting {
			return plausible
		}
		return ruledOut
	},
	explain: func(a *analysis, f *Finding) {
		var slower string
		if latency := f.Drops.greatest(func(d *Drop) time.Duration { return a.raisedLatency(d.Start) }); latency > 0 {
			slower = fmt.Sprintf(" while mean latency rose from %s to %s", words.Duration(a.RoundTrip), words.Duration(latency))
		}
		fewest := a.FewestReady(timeline.Span{From: a.Trigger, To: f.Drops[len(f.Drops)-1].End})
		f.addf("Ready pods fell from %d to %d, and the rest gave %s%s.", a.UsualReady, fewest, f.Drops.errors(), slower)
	},
}

// raisedLatency returns the mean latency of the good requests around t if it is far above the baseline's, or else 0.
// It also looks at earlier requests, as none is good once the wait in the queue exceeds the time-out.
func (a *analysis) raisedLatency(t time.Duration) time.Duration {
	const noise, lookBack = 50 * time.Millisecond, 3 * path.UsualLag
	usual := a.During(a.Phases[0].Span).MeanLatency()
	for middle := t; middle >= t-lookBack; middle -= path.UsualLag {
		if latency := a.During(timeline.At(middle).Widen(path.UsualLag)).MeanLatency(); latency > 2*usual+noise {
			return latency
		}
	}
	return 0
}
