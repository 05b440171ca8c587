package cause

import (
	"slices"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// MayBeProxy marks a bad revision whose errors could also come from a proxy that still uses the old pods.
const MayBeProxy Variant = "may-be-proxy"

// badRevision: the new version fails where the old one did not.
var badRevision = cause{
	name: "bad-revision", event: becameReady,
	scope: scope{path.BadAnswer | path.Hang | path.Cut, mayBeFaulty, plausible},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		switch {
		case !p.New || !d.Is(path.BadAnswer|path.Hang|path.Cut) || !p.FirstRouted.Happened() || d.Start > p.Signalled.From || !p.MayHaveGot(d):
			return ruledOut
		case d.Class.PodsCleared, a.InBacklog(d):
			return ruledOut
		case d.Class.Lasting && d.Reached != nil:
			return strong
		case d.Class.Lasting && a.MayBeStale(d):
			return possible
		case d.Class.Lasting:
			return plausible // any new pod may have given it, even if a few direct requests to this one were good
		case d.Reached != nil && d.Is(path.BadAnswer) && d.Start > p.startingUntil():
			return possible
		}
		return ruledOut
	},
	// A warm-up that outlasts the run looks the same, and so does a fault behind the pods.
	seen: func(*analysis, *path.Drop, *candidate) bool { return false },
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		return []Clue{
			clue(p.New, "the pod is of the new version", "the pod is of the old version"),
			clue(d.Class.Lasting, "the error went on after the rollout", "the error did not go on after the rollout"),
			symptomClue(d, path.BadAnswer|path.Hang|path.Cut, "a running pod's failure"), reachedClue(d),
			against(d.Class.PodsCleared, "the new pods answered direct requests well"),
			against(a.InBacklog(d), "it waited in a queue that grew while there were fewer pods"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		since := timeline.Span{From: min(a.LastNewReady, f.Drops[len(f.Drops)-1].Start), To: a.Length}
		failed := f.Drops.Count(func(d *Drop) bool { return since.Holds(d.Start) })
		f.addf("%s began with the new pods and did not end: %s of requests failed once the last was ready, "+
			"against %s before the trigger.", f.Drops.errors(), words.Percent(failed, max(failed, a.During(since).Sent)),
			words.Percent(a.ByPhase[0].Dropped, a.ByPhase[0].Sent))
		askedAndFailed := slices.ContainsFunc(f.Drops, func(d *Drop) bool { return a.askedAndFailed(d.Drop, a.candidates[d.Pods[0]]) })
		if askedAndFailed {
			f.addf("Direct requests to the new pods failed too.")
		}
		f.addf("The run ended %s after the last was ready.", words.Duration(max(0, a.Sending.To-a.LastNewReady)))
		if !askedAndFailed && !a.Proxy.FailedBeforeAnyStop && f.Drops.Mostly((*Drop).MayBeProxyError) {
			f.Variant = MayBeProxy
			f.addf("A proxy or load balancer that still holds the old pods' addresses would look the same.")
		}
	},
}

func mayBeFaulty(a *analysis, p *candidate, _ timeline.Span) bool { return p.New && a.AnyLasting }
