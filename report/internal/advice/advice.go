// Package advice is the last step of the analysis. It turns findings into fixes and patches.
package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

type Fix struct {
	Text string
	// Patch is a strategic merge patch, or nil when no change of the manifest helps.
	Patch map[string]any
	// Sleeps are the preStop sleeps in the fix, in seconds by container.
	Sleeps map[string]int
	// Outlast is the time after deletion that the serving container's sleep must exceed.
	Outlast time.Duration

	change change
	// next is a change that only the run's patch has: it prevents the drops that this finding's would otherwise have hidden.
	next change
	// touches names a container that change.rest is about.
	touches string
}

func (f *Fix) addf(format string, args ...any) {
	f.Text = strings.TrimSpace(f.Text + " " + fmt.Sprintf(format, args...))
}

func (f *Fix) add(more Fix) {
	f.addf("%s", more.Text)
	f.change, f.Outlast = f.change.plus(more.change), max(f.Outlast, more.Outlast)
}

type advisor struct{ *path.Path }

// byCause must have an entry for each of cause.Names.
var byCause = map[string]func(advisor, *cause.Finding) Fix{
	"crash":                  advisor.crash,
	"endpoint-race":          advisor.endpointRace,
	"grace-exceeded":         advisor.graceExceeded,
	"in-flight-cut":          advisor.inFlightCut,
	"keepalive-cut":          advisor.keepaliveCut,
	"late-registration":      advisor.lateRegistration,
	"traffic-switch":         advisor.trafficSwitch,
	"no-endpoints":           advisor.keepCapacity,
	"not-ready":              advisor.notReady,
	"overload":               advisor.keepCapacity,
	"rejects-while-draining": advisor.rejectsWhileDraining,
	"sidecar-order":          advisor.sidecarOrder,
	"unexplained":            advisor.unexplained,

	"background": always("Mend what fails at rest first. If these answers are expected, allow them with --expect-status, " +
		"or budget for them with --max-dropped-ratio."),
	"bad-revision": always("Roll back, and read the new pods' logs. No rollout setting mends this, though a readiness probe that " +
		"makes a real request would hold back a version that always fails. If it may only need longer to warm up, " +
		"run again with a longer --settle-time."),
	"stale-route": always("Mend any endpoint race first: its lost connections are what leave such entries. Behind a load balancer, " +
		"make the preStop sleep longer than it takes to drop a target."),
}

// byVariant has the variants whose fix is a fixed text with no patch. It takes precedence over byCause.
var byVariant = map[cause.Variant]string{
	cause.MayBeProxy: "Send some requests straight to a new pod. If they fail too, roll back and read its logs. If they do not, " +
		"run again with a longer --settle-time, to measure how long the proxy takes to follow.",
	cause.OutOfMemory: "Raise its memory limit, or find what uses the memory.",
	cause.FailedLiveness: "Find why it stopped answering that probe. If it was only starting or busy, add a startup probe or " +
		"raise the liveness probe's time-out and failure threshold.",
	cause.ProxyKeptAddresses: "Restart the proxy to end the outage. Then point it at a Service with a ClusterIP, or make it look the name up again " +
		"every few seconds. If a restart changes nothing, the new version is at fault: roll back.",
	cause.EarlierRollout: "These fit an earlier rollout, not this one. Wait 2 minutes after a rollout that dropped requests, and run again.",
	cause.Recreated:      "Update it in place instead of deleting it: no rollout strategy applies to a deletion.",
	cause.Dependency:     "Look at what all the pods depend on, such as a database that the release migrated or restarted.",
	cause.InFront:        "Read the proxy's own log for those times. It may have lost its route, or marked the pods as failed after earlier errors.",
	cause.Retargeted: "Give the port one name in the old and the new pods, and use that name as the Service's targetPort: " +
		"each pod then gets traffic at its own number. Release that before the number changes.",
	cause.Deleted: "Find out who deleted it, make it again, and run again.",
}

// For returns a fix for each of a run's findings, in the same order, and one patch for them all.
func For(p *path.Path, findings []cause.Finding) (fixes []Fix, patch map[string]any) {
	a, all := advisor{p}, change{}
	for _, f := range findings {
		fix := Fix{Text: byVariant[f.Variant]}
		if fix.Text == "" {
			fix = byCause[f.Cause](a, &f)
		}
		a.complete(&fix)
		fixes, all = append(fixes, fix), all.plus(fix.change).plus(fix.next)
	}
	return fixes, a.patch(all)
}

// complete writes out a fix's change, and says what a patch cannot do.
func (a advisor) complete(fix *Fix) {
	fix.Patch = a.patch(fix.change)
	sleeps, pod := a.sleeps(fix.change), fix.change.pod
	if fix.change.stop != "" && !canReplaceHook(pod.Server(), true) {
		fix.addf("The patch leaves the existing hook alone: end that with \"%s\".", fix.change.stop)
	}
	touched := append(slices.Sorted(maps.Keys(sleeps)), fix.touches)
	if injected := slices.DeleteFunc(touched, func(name string) bool { return name == "" || !a.isInjected(name) }); len(injected) > 0 {
		fix.addf("No patch of the workload can change a container that is injected into its pods (%s): "+
			"make that part of the change in the injector's settings.", words.List(injected, 3))
	}
	maps.DeleteFunc(sleeps, func(name string, _ int) bool { return a.isInjected(name) })
	// Tuning applies Sleeps alone, so they are left out where they are not the whole fix, or cannot be applied.
	whole := fix.change.stop == "" && fix.change.rest == nil
	if len(sleeps) > 0 && whole && (!pod.HookFailed || fix.Patch != nil) {
		fix.Sleeps = sleeps
	} else {
		fix.Outlast = 0
	}
}

func textf(format string, args ...any) Fix { return Fix{Text: fmt.Sprintf(format, args...)} }

func always(text string) func(advisor, *cause.Finding) Fix {
	return func(advisor, *cause.Finding) Fix { return Fix{Text: text} }
}

func (advisor) crash(f *cause.Finding) Fix {
	return textf("The fault is in the application: 'kubectl logs --previous %s -c %s' shows its last words.", f.Pod.Name, f.Container.Name)
}

func (a advisor) unexplained(f *cause.Finding) Fix {
	fix := textf("Read the logs of the application, and of any proxy on the way, for those times.")
	if !slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return d.Reached != nil }) {
		fix.Text += " If the application names its pod in a header, --pod-header shows which one answered."
	}
	if a.Proxied {
		fix.Text += " A run against the workload's own Service rules the proxy in or out."
	}
	return fix
}
