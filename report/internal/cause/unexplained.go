package cause

import "github.com/rollprobe/rollprobe/report/internal/path"

// Deleted marks drops that came after someone deleted the workload or its Service.
const Deleted Variant = "deleted"

// unexplained: no evidence fits.
var unexplained = cause{
	name: "unexplained",
	explain: func(a *analysis, f *Finding) {
		if f.Drops.Mostly(func(d *Drop) bool { return a.followsDeletion(d.Drop) }) {
			f.Variant = Deleted
			f.addf("These errors (%s) came when %s was deleted, and say nothing of the rollout.", f.Drops.errors(), a.Deletion.Deleted.Object)
		} else {
			f.addf("No pod's state explains these errors (%s) at their times.", f.Drops.errors())
		}
	},
}

var noMatch = []match{{cause: &unexplained}}

func (a *analysis) followsDeletion(d *path.Drop) bool {
	return a.Deletion != nil && d.End >= a.Deletion.At
}
