package cause

import (
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// background: the error was as common before the trigger.
var background = cause{
	name: "background",
	inRun: func(a *analysis, d *path.Drop) strength {
		switch {
		case a.LeftByEarlierRollout(d):
			return ruledOut
		case a.PredatesTrigger(d):
			return certain
		case d.Class.Before == 0 || d.Class.Lasting && d.End >= a.FirstNewReady:
			return ruledOut
		case a.StandsOut(d):
			return possible
		case d.Reached != nil && d.End >= d.Reached.Stopped.From:
			return plausible
		}
		return strong
	},
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool { return a.PredatesTrigger(d) },
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		if a.PredatesTrigger(d) {
			return []Clue{{true, "it failed before the trigger"}, against(a.LeftByEarlierRollout(d), "it fits what an earlier rollout left")}
		}
		return []Clue{
			clue(d.Class.Before > 0, "the same error was going on at the trigger", "the same error was not going on at the trigger"),
			against(d.Class.Before > 0 && a.StandsOut(d), "the error was far more common then than in the baseline"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		before := f.Drops.Count(func(d *Drop) bool { return a.PredatesTrigger(d.Drop) })
		f.addf("%s of the %s sent before the trigger failed (%s), which the rollout cannot have caused.",
			words.Number(before), words.Count(a.ByPhase[0].Sent, "request"), f.Drops.errors())
		if later := len(f.Drops) - before; later > 0 {
			f.addf("The other %s came at no higher a rate.", words.Number(later))
		}
	},
}
