package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// OnlyKeptConnections marks rejections that all came on connections opened earlier, so that no route was involved.
const OnlyKeptConnections Variant = "only-kept-connections"

// rejectsWhileDraining: a pod answered with errors after its stop signal, while requests still reached it.
var rejectsWhileDraining = cause{
	name: "rejects-while-draining", event: deleted, afterSignal: true,
	scope: scope{path.BadAnswer, mayAnswerWhileStopping, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if !a.answeredWhileStopping(d, p, p.Signalled.From) {
			return ruledOut
		}
		switch found := a.askedDirectly(d, p); {
		case found != possible:
			return found
		case d.Class.InSteady > 0:
			return ruledOut // the error also occurs when no pod is stopping
		case !p.UnusuallyLate(d) && p.Checked && a.StandsOut(d):
			return plausible // the pod was accepting, so a proxy's error cannot stand for a refusal
		}
		return possible
	},
	// In a pod of several containers, the one that gave the error may only have lost another.
	seen: func(a *analysis, d *path.Drop, p *candidate) bool {
		return !slices.ContainsFunc(p.Spec.Containers, func(c recording.ContainerSpec) bool { return a.mayHaveStoppedFirst(d, p, c) })
	},
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		return []Clue{
			symptomClue(d, path.BadAnswer, "an answer of the pod's"), reachedClue(d), signalClue(d, p), askedClue(a, d, p),
			against(d.Start > p.Exited.To+a.Slack, "the pod had exited"),
			against(d.Class.InSteady > 0, "the error also occurs when no pod is stopping"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		f.addf("After the stop signal, %s answered %s to requests that still arrived, up to %s after deletion.",
			f.podCount(), f.Drops.errors(), words.Duration(f.Drops.lag()))
		routed := f.Drops.filter(func(d *Drop) bool {
			return !d.Reused && !a.Proxied || a.Proxied && d.Start <= d.Pods[0].Unrouted()+a.Lag
		})
		if f.Lag = routed.lag(); len(routed) == 0 {
			f.Variant = OnlyKeptConnections
		}
	},
}

func mayAnswerWhileStopping(a *analysis, p *candidate, during timeline.Span) bool {
	return a.isStopping(p, during) && a.mayAnswer(p, during)
}

// answeredWhileStopping reports whether the pod can have given d's bad answer between a signal and its exit.
func (a *analysis) answeredWhileStopping(d *path.Drop, p *candidate, signal time.Duration) bool {
	return d.Is(path.BadAnswer) && d.End >= signal-a.Slack && d.Start <= p.Exited.To+a.Slack && p.MayHaveGot(d) &&
		(a.KeptToPod(d) || d.Reached != nil || p.MayAccept(a.Attempt(d)))
}
