package cause

import (
	"net/http"
	"slices"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Recreated marks drops from a workload that was deleted and created again, in place of a rollout.
const Recreated Variant = "recreated"

// noEndpoints: the Service had no pod to route to.
var noEndpoints = cause{
	name:  "no-endpoints",
	inRun: (*analysis).serviceWasEmpty,
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool {
		return a.Attempt(d).Widen(path.UsualLag).MeetsAny(a.Empty)
	},
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{a.emptyServiceClue(d), symptomClue(d, path.NoConnection|path.NoPod, "a Service with no pod")}
	},
	explain: func(a *analysis, f *Finding) {
		empty := words.Duration(a.EmptySince(0))
		if deletion := a.Recreation; deletion != nil && f.Drops.Mostly(func(d *Drop) bool { return d.End >= deletion.At }) {
			f.Variant = Recreated
			f.addf("The Service had no ready endpoint for %s, as %s was deleted.", empty, deletion.Deleted.Object)
			return
		}
		f.addf("The Service had no ready endpoint for %s, with %s.", empty, DescribeCapacity(a.After))
	},
}

func (a *analysis) serviceWasEmpty(d *path.Drop) strength {
	// A headless Service with no endpoints has no DNS record, and some proxies drop its route, which gives 404.
	noRoute := d.Error == recording.DNS || d.NoBackend || a.Proxied && d.HasStatus(http.StatusNotFound) && d.Author != recording.Application
	switch attempt := a.Attempt(d); {
	case !d.Is(path.NoConnection|path.NoPod) && !noRoute, a.ProbablyCut(d):
		return ruledOut
	case attempt.MeetsAny(a.Empty):
		return strong
	case !attempt.MeetsAny(a.Outages), d.Symptom == path.NoPod && !attempt.Widen(path.UsualLag).MeetsAny(a.Empty):
		return ruledOut
	}
	// An endpoint is ready again, so either routes have not yet followed or the new pod is at fault.
	starting, _ := a.candidatesInScope(&notReady, d)
	if slices.ContainsFunc(starting, func(p *candidate) bool { return p.Checked && notReady.inPod(a, d, p) == strong }) {
		return ruledOut
	}
	return strong
}

func (a *analysis) emptyServiceClue(d *path.Drop) Clue {
	return clue(a.Attempt(d).MeetsAny(a.Outages), "the Service had no ready endpoint, or had just got one", "the Service had a ready endpoint")
}

// DescribeCapacity gives "2 replicas and maxUnavailable 1", or the like.
func DescribeCapacity(status recording.Status) string {
	if status.MaxUnavailable == "" {
		return words.Count(status.Desired, "replica") + " and the " + status.Strategy + " strategy"
	}
	return words.Count(status.Desired, "replica") + " and maxUnavailable " + status.MaxUnavailable
}
