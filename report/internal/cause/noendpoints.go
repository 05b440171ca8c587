package cause

import (
	"slices"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Recreated marks drops from a workload that was deleted and created again, in place of a rollout.
const Recreated Variant = "recreated"

// noEndpoints: the Service had no pod to route to.
var noEndpoints = cause{
	name: "no-endpoints",
	inRun: func(a *analysis, d *path.Drop) strength {
		switch attempt := a.Attempt(d); {
		// A DNS error fits too, as a headless Service with no endpoints has no DNS record.
		case !d.Is(path.NoConnection) && d.Error != recording.DNS, a.ProbablyCut(d):
			return ruledOut
		case attempt.MeetsAny(a.Empty):
			return strong
		case !attempt.MeetsAny(a.Outages):
			return ruledOut
		}
		// An endpoint is ready again, so either routes have not yet followed or the new pod is at fault.
		starting, _ := a.candidatesInScope(&notReady, d)
		if slices.ContainsFunc(starting, func(p *candidate) bool { return p.Checked && notReady.inPod(a, d, p) == strong }) {
			return ruledOut
		}
		return strong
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

// DescribeCapacity gives "2 replicas and maxUnavailable 1", or the like.
func DescribeCapacity(status recording.Status) string {
	if status.MaxUnavailable == "" {
		return words.Count(status.Desired, "replica") + " and the " + status.Strategy + " strategy"
	}
	return words.Count(status.Desired, "replica") + " and maxUnavailable " + status.MaxUnavailable
}
