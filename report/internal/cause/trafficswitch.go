package cause

import (
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// trafficSwitch: the Service was empty because its selector left out pods that were ready.
var trafficSwitch = cause{
	name: "traffic-switch",
	inRun: func(a *analysis, d *path.Drop) strength {
		if !a.Attempt(d).MeetsAny(a.switched) {
			return ruledOut
		}
		return a.serviceWasEmpty(d)
	},
	seen: func(a *analysis, _ *path.Drop, _ *candidate) bool {
		return len(a.Selectors) > 1 || len(a.Mismatch()) > 0
	},
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{
			a.emptyServiceClue(d),
			clue(a.Attempt(d).MeetsAny(a.switched), "pods were ready, and the Service left them out", "no ready pod was left out of the Service"),
			clue(len(a.Selectors) > 1, "the Service's selector changed", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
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
