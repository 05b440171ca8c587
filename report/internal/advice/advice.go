// Package advice is the last step of the analysis. It turns findings into fixes and patches.
package advice

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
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
}

type advisor struct{ *path.Path }

// byCause must have an entry for each of cause.Names.
var byCause = map[string]func(advisor, *cause.Finding) Fix{
	"crash":                  advisor.crash,
	"endpoint-race":          advisor.endpointRace,
	"grace-exceeded":         advisor.graceExceeded,
	"in-flight-cut":          advisor.inFlightCut,
	"keepalive-cut":          advisor.keepaliveCut,
	"no-endpoints":           advisor.keepCapacity,
	"not-ready":              advisor.notReady,
	"overload":               advisor.keepCapacity,
	"rejects-while-draining": advisor.rejectsWhileDraining,
	"sidecar-order":          advisor.sidecarOrder,
	"unexplained":            advisor.unexplained,

	"background": always("Mend what fails at rest first. If these answers are expected, allow them with --expect-status, " +
		"or budget for them with --max-dropped-ratio."),
	"bad-revision": always("Roll back, and read the new pods' logs. No rollout setting mends this, though a readiness probe that " +
		"makes a real request would hold back a version that always fails."),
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
	cause.Deleted:        "Find out who deleted it, make it again, and run again.",
}

// For takes all of a run's findings, and returns a fix for each, in the same order. Their patches are not merged.
func For(p *path.Path, findings []cause.Finding) []Fix {
	fixes := make([]Fix, len(findings))
	for i, f := range findings {
		if fixes[i].Text = byVariant[f.Variant]; fixes[i].Text == "" {
			fixes[i] = byCause[f.Cause](advisor{p}, &f)
		}
		fixes[i].leaveOutInjected(p.After.Containers)
	}
	return fixes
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

// Risks calls found for each cause that a spec makes likely. It needs no rollout.
func Risks(kind recording.Kind, status recording.Status, spec recording.PodSpec, found func(cause, text string)) {
	if len(spec.Containers) == 0 {
		return
	}
	server := spec.Server()
	if server.PreStop == nil && !server.Sidecar {
		found("endpoint-race", fmt.Sprintf("Container %s has no preStop hook, so it is signalled while routes still lead to it.", server.Name))
	}
	if server.Readiness == nil && server.Startup == nil {
		text := fmt.Sprintf("Container %s has no readiness probe, so it gets traffic as soon as it starts.", server.Name)
		if server.Liveness != nil || status.MinReady > 0 {
			text += " Neither a liveness probe nor minReadySeconds holds traffic back."
		}
		found("not-ready", text)
	}
	if sleep := server.Sleep(); sleep > 0 && sleep >= spec.Grace {
		found("grace-exceeded", fmt.Sprintf("The preStop sleep of %s spends the whole grace period of %s.", words.Duration(sleep), words.Duration(spec.Grace)))
	}
	for _, other := range spec.Containers {
		if !other.Sidecar && other.Sleep() < server.Sleep() && (other.PreStop == nil || !other.PreStop.DoesMore) {
			found("sidecar-order", fmt.Sprintf("Container %s is signalled before %s, which matters if %[2]s depends on it.", other.Name, server.Name))
		}
	}
	unavailable, err := strconv.Atoi(status.MaxUnavailable)
	allMayStop := status.Strategy == "Recreate" || strings.HasPrefix(status.MaxUnavailable, "100%") || err == nil && unavailable >= status.Desired
	if allMayStop || kind.NoSurge && status.Desired == 1 {
		found("no-endpoints", fmt.Sprintf("With %s, the Service can be left with no ready pod.", cause.DescribeCapacity(status)))
	}
}

type object = map[string]any

func podPatch(spec object) object { return object{"spec": object{"template": object{"spec": spec}}} }

// addContainer adds one container's changed fields to the patch of a pod's spec, and returns that patch.
func addContainer(spec object, container recording.ContainerSpec, fields object) object {
	key := "containers"
	if container.Sidecar {
		key = "initContainers"
	}
	fields["name"] = container.Name
	list, _ := spec[key].([]any)
	spec[key] = append(list, fields)
	return spec
}

// leaveOutInjected removes from a fix the containers that are not in the pod template. A patch that named one would
// add it with no image, which the API server refuses.
func (f *Fix) leaveOutInjected(inTemplate []string) {
	if len(inTemplate) == 0 {
		return // the template is another object's, or was not recorded
	}
	injected := map[string]bool{}
	isInjected := func(name string) bool {
		if !slices.Contains(inTemplate, name) {
			injected[name] = true
		}
		return injected[name]
	}
	maps.DeleteFunc(f.Sleeps, func(name string, _ int) bool { return isInjected(name) })

	spec, _ := f.Patch["spec"].(object)
	template, _ := spec["template"].(object)
	pod, _ := template["spec"].(object)
	named, kept := 0, 0
	for _, key := range []string{"containers", "initContainers"} {
		list, _ := pod[key].([]any)
		named += len(list)
		list = slices.DeleteFunc(list, func(container any) bool { return isInjected(container.(object)["name"].(string)) })
		if delete(pod, key); len(list) > 0 {
			pod[key], kept = list, kept+len(list)
		}
	}
	if named > 0 && kept == 0 {
		f.Patch = nil
	}
	if len(injected) > 0 {
		f.Text += fmt.Sprintf(" No patch of the workload can change a container that is injected into its pods (%s): "+
			"make that part of the change in the injector's settings.", words.List(slices.Sorted(maps.Keys(injected)), 3))
	}
}
