package cause

import "fmt"

// unexplained: no evidence fits.
var unexplained = cause{
	name: "unexplained",
	advise: func(in *inquiry, f *Finding) {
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
