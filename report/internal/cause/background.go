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
		}
		return strong
	},
	explain: func(a *analysis, f *Finding) {
		before := f.Drops.Count(func(d *Drop) bool { return a.PredatesTrigger(d.Drop) })
		f.addf("%s of the %s sent before the trigger failed too (%s), so these are not the rollout's.",
			words.Number(before), words.Count(a.ByPhase[0].Sent, "request"), f.Drops.errors())
	},
}
