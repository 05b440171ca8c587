package cause

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// overload: the remaining pods could not carry the load.
var overload = cause{
	name: "overload",
	inRun: func(in *inquiry, d *Drop) strength {
		// A queue takes a while to clear after the pods are back.
		const backlog = 15 * time.Second
		shed := statusOf(d.Drop) == http.StatusServiceUnavailable || statusOf(d.Drop) == http.StatusTooManyRequests
		if !shed && !d.is(hang|silence) {
			return ruledOut
		}
		short := func(since time.Duration) bool {
			fewest := in.FewestReady(timeline.Span{From: d.Start - since, To: d.End})
			return fewest > 0 && fewest < in.usualReady
		}
		switch slower := in.slowerAround(d) > 0; {
		case slower && short(backlog) && !d.StaleNAT && (d.is(hang|badAnswer) || d.known != nil && d.Start < d.known.Signalled.From):
			return plausible
		case shed && short(usualLag) && !d.class.lasting:
			return plausible
		}
		return ruledOut
	},
	advise: func(in *inquiry, f *Finding) {
		during := timeline.Span{From: in.Trigger, To: f.Drops[len(f.Drops)-1].End}
		f.Evidence = fmt.Sprintf("Ready pods fell from %d to %d, and the rest gave %s", in.usualReady, in.FewestReady(during), errorsOf(f.Drops))
		if slow := latest(f.Drops, in.slowerAround); slow > 0 {
			f.Evidence += fmt.Sprintf(" while mean latency rose from %s to %s", words.Duration(in.usualLatency), words.Duration(slow))
		}
		f.Evidence += "."
		in.adviseCapacity(f, "so that the rollout never has fewer pods than the load needs")
	},
}

// slowerAround returns the mean latency of the good requests around d, if it is far above the
// baseline's, or 0. It looks back too: once a queue is longer than the time-out, nothing in it is good.
func (in *inquiry) slowerAround(d *Drop) time.Duration {
	const noise, lookBack = 50 * time.Millisecond, 3 * usualLag
	usual := in.During(in.Phases[0].Span).MeanLatency()
	for middle := d.Start; middle >= d.Start-lookBack; middle -= usualLag {
		if latency := in.During(timeline.Span{From: middle, To: middle}.Widen(usualLag)).MeanLatency(); latency > 2*usual+noise {
			return latency
		}
	}
	return 0
}
