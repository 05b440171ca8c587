package cause

import (
	"cmp"
	"slices"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// The variants in which it is at least known where the fault is not: someone deleted the workload or its Service,
// all pods failed alike, or only the proxy in front failed.
const Deleted, Dependency, InFront Variant = "deleted", "dependency", "in-front"

// unexplained: nothing that the workload's pods did explains it.
var unexplained = cause{
	name: "unexplained",
	inRun: func(a *analysis, d *path.Drop) strength {
		if a.allFailAlike(d) {
			return certain
		}
		return ruledOut
	},
	seen: func(*analysis, *path.Drop, *candidate) bool { return false },
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{
			clue(a.allFailAlike(d), "every pod that was asked failed alike, also one that was neither starting nor stopping", ""),
			clue(a.followsDeletion(d), "the workload or its Service had been deleted", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
		switch {
		case f.Drops.Mostly(func(d *Drop) bool { return a.followsDeletion(d.Drop) }):
			f.Variant = Deleted
			f.addf("These errors (%s) came when %s was deleted, and say nothing of the rollout.", f.Drops.errors(), a.Deletion.Deleted.Object)
		case f.Drops.Mostly(func(d *Drop) bool { return a.allFailAlike(d.Drop) }):
			f.Variant = Dependency
			f.addf("Every pod gave these errors (%s) to direct requests too, even old ones that had not been told to stop.", f.Drops.errors())
		case f.Drops.Mostly(func(d *Drop) bool { return d.Class.PodsCleared || d.NoBackend }):
			f.Variant = InFront
			author := f.Drops[0].Author
			if author == recording.Application {
				author = ""
			}
			f.addf("These errors (%s) are from %s, and the pods were not at fault.", f.Drops.errors(), cmp.Or(author, "the proxy in front"))
		default:
			f.addf("No pod's state explains these errors (%s) at their times.", f.Drops.errors())
		}
	},
}

var noMatch = []match{{cause: &unexplained}}

func (a *analysis) followsDeletion(d *path.Drop) bool {
	return a.Deletion != nil && d.End >= a.Deletion.At
}

// allFailAlike reports whether direct requests to two or more pods got d's bad answer, and none was good. One of them
// must be an old pod that was not stopping, as no start or stop then explains the answer.
func (a *analysis) allFailAlike(d *path.Drop) bool {
	if !d.Is(path.BadAnswer) || d.Class.Before > 0 || a.PredatesTrigger(d) || a.HadFewerPods(d.Start) {
		return false
	}
	during, failing, bystander := d.Span().Widen(path.UsualLag/2), 0, false
	for _, p := range a.asked {
		if p.FirstRouted.To > during.From || p.Deleted.From < during.To {
			continue
		}
		good, _ := p.Asked(during)
		if good > 0 {
			return false
		}
		if slices.ContainsFunc(p.AnswersAround(during), func(c timeline.Check) bool { return c.Error == d.Error }) {
			failing, bystander = failing+1, bystander || p.Old
		}
	}
	return failing > 1 && bystander
}
