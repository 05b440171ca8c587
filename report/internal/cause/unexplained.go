package cause

import "fmt"

// unexplained: no evidence fits.
var unexplained = cause{
	name: "unexplained",
	advise: func(in *inquiry, f *Finding) {
		if 2*count(f.Drops, in.followsDeletion) > len(f.Drops) {
			f.Evidence = fmt.Sprintf("These errors (%s) came when %s was deleted, and say nothing of the rollout.", errorsOf(f.Drops), in.Deletion.Deleted.Object)
			f.Fix = "Find out who deleted it, make it again, and run again."
			return
		}
		f.Evidence = fmt.Sprintf("No pod's state explains these errors (%s) at their times.", errorsOf(f.Drops))
		f.Fix = "Read the logs of the application, and of any proxy on the way, for those times."
		if count(f.Drops, func(d *Drop) bool { return d.known != nil }) == 0 {
			f.Fix += " If the application names its pod in a header, --pod-header shows which one answered."
		}
		if in.proxied() {
			f.Fix += " A run against the workload's own Service rules the proxy in or out."
		}
	},
}

// followsDeletion reports whether a drop may be the doing of whoever deleted the workload or its Service.
func (in *inquiry) followsDeletion(d *Drop) bool {
	return in.Deletion != nil && d.End >= in.Deletion.At
}
