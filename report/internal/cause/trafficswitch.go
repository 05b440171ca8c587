package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Retargeted marks a Service whose targetPort moved while the old pods still served.
const Retargeted Variant = "retargeted"

// trafficSwitch: a change of the Service moved traffic away from pods that were ready, or to a port that they lack.
var trafficSwitch = cause{
	name: "traffic-switch",
	inRun: func(a *analysis, d *path.Drop) strength {
		switch {
		case a.wentToNewPort(d):
			return certain
		case !a.Attempt(d).MeetsAny(a.switched):
			return ruledOut
		}
		return a.serviceWasEmpty(d)
	},
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool {
		return a.wentToNewPort(d) || len(a.Selectors) > 1 || len(a.Mismatch()) > 0
	},
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		if a.wentToNewPort(d) {
			return []Clue{{true, "the Service's targetPort had changed, and old pods were still in it"}}
		}
		return []Clue{
			a.emptyServiceClue(d),
			clue(a.Attempt(d).MeetsAny(a.switched), "pods were ready, and the Service left them out", "no ready pod was left out of the Service"),
			clue(len(a.Selectors) > 1, "the Service's selector changed", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
		if f.Drops.Mostly(func(d *Drop) bool { return a.wentToNewPort(d.Drop) }) {
			f.Variant = Retargeted
			f.addf("The release changed the Service's targetPort from %s to %s, and connections failed (%s) until the old pods had left.",
				a.TargetPorts[0], a.TargetPorts[1], f.Drops.errors())
			return
		}
		f.addf("The Service had no endpoint for %s, although pods were ready.", words.Duration(a.EmptySince(0)))
		switch keys := a.Mismatch(); {
		case len(a.Selectors) > 1:
			f.addf("The release changed its selector from %s to %s, which left those pods out.",
				words.Labels(a.Selectors[0]), words.Labels(a.Selectors[1]))
		case len(keys) > 0:
			f.addf("It selects on %s, which the release changed in the pods.", words.List(keys, 3))
		default:
			f.addf("That fits a selector that did not match them.")
		}
	},
}

// wentToNewPort reports whether d was refused after the targetPort had changed, while old pods were still routed to.
func (a *analysis) wentToNewPort(d *path.Drop) bool {
	// The Service is polled twice a second, so its change is seen late.
	return d.Start > a.Retargeted-time.Second && d.Is(path.Refusal) && !a.PredatesTrigger(d) &&
		slices.ContainsFunc(a.Pods, func(p *timeline.Pod) bool { return p.Old && len(p.Routed) > 0 && d.Start < p.Unrouted()+path.UsualLag })
}

// switchedOutages finds the outages in which a ready pod was left out of the Service.
func switchedOutages(p *path.Path) (switched []timeline.Span) {
	// With no record of the selector, the wait must be longer than an endpoint takes to follow its pod.
	least := path.UsualLag
	if len(p.Selectors) > 1 || len(p.Mismatch()) > 0 {
		least = 0
	}
	for i, empty := range p.Empty {
		if empty.From >= p.Trigger && p.Unselected(empty.Widen(-p.CloseSlack)) > least {
			switched = append(switched, p.Outages[i])
		}
	}
	return switched
}
