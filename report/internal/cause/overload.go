package cause

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// ScaledDown marks a release that lowered the count of replicas.
const ScaledDown Variant = "scaled-down"

// overload: the remaining pods could not carry the load.
var overload = cause{
	name: "overload",
	inRun: func(a *analysis, d *path.Drop) strength {
		shed := d.HasStatus(http.StatusServiceUnavailable, http.StatusTooManyRequests) && d.Symptom != path.NoPod
		cut, _ := a.ScaledDown()
		switch {
		case a.InBacklog(d):
			return strong
		case !shed && !d.Is(path.Hang|path.Silence), d.StaleNAT, !a.HadFewerPods(d.Start):
			return ruledOut
		case shed && (!d.Class.Lasting || d.Start > cut.At):
			return plausible
		}
		reachedLivePod := d.Is(path.Hang|path.BadAnswer) || d.Reached != nil && d.Start < d.Reached.Signalled.From
		if reachedLivePod && a.RaisedLatency(timeline.At(d.Start).Widen(path.UsualLag)) > 0 {
			return plausible
		}
		return ruledOut
	},
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool { return a.longestQueue(d.Span()) > 0 },
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{
			clue(a.HadFewerPods(d.Start) || a.InBacklog(d), "fewer pods were ready than before, then or as the time-outs began", "as many pods were ready as before, or none"),
			clue(d.Is(path.Hang) || d.HasStatus(http.StatusServiceUnavailable, http.StatusTooManyRequests),
				d.Error+" fits a busy pod", d.Error+" does not fit a busy pod"),
			clue(a.longestQueue(d.Span()) > 0, "connections were waiting in an accept queue", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
		during := timeline.Span{From: a.Trigger, To: f.Drops[len(f.Drops)-1].End}
		if cut, scaledDown := a.ScaledDown(); scaledDown && cut.At < during.To {
			f.Variant = ScaledDown
			f.addf("The release cut replicas from %d to %d.", a.Before.Desired, cut.Count)
		}
		var slower string
		if latency := f.Drops.greatest(func(d *Drop) time.Duration { return a.RaisedLatency(timeline.At(d.Start).Widen(path.UsualLag)) }); latency > 0 {
			slower = fmt.Sprintf(" while mean latency rose from %s to %s", words.Duration(a.During(a.Phases[0].Span).MeanLatency()), words.Duration(latency))
		}
		f.addf("Ready pods fell from %d to %d, and the rest gave %s%s.", a.UsualReady, a.FewestReady(during), f.Drops.errors(), slower)
		if queue := a.longestQueue(during); queue > 0 {
			f.addf("Up to %s waited to be accepted in one pod.", words.Count(queue, "connection"))
		}
	},
}

func (a *analysis) longestQueue(during timeline.Span) (longest int) {
	for _, pod := range a.Pods {
		if during.From <= pod.Stopped.From {
			longest = max(longest, pod.Queued(during))
		}
	}
	return longest
}
