package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// changesOf lists what a release changed, of the things that affect how its pods take traffic.
func changesOf(run *timeline.Run) (changes []string) {
	add := func(what string, values ...string) {
		if values = slices.Compact(values); len(values) > 1 {
			changes = append(changes, what+" "+strings.Join(mapEach(values, func(v string) string { return cmp.Or(v, "none") }), " → "))
		}
	}
	if len(run.Replicas) == 0 || run.Trigger == timeline.Never {
		return nil
	}
	const most = 6 // an autoscaler may go on changing the count
	add("replicas", mapEach(run.Replicas[:min(most, len(run.Replicas))], func(s timeline.Step) string { return strconv.Itoa(s.Count) })...)
	add("the Service's selector", mapEach(run.Selectors, words.Labels)...)
	add("the Service's targetPort", slices.Clone(run.TargetPorts)...)
	add("the autoscaler's range", mapEach(run.Autoscalers, func(a recording.Autoscaler) string {
		if a.Gone || a.Name == "" {
			return ""
		}
		return fmt.Sprintf("%d to %d", a.Min, a.Max)
	})...)
	before, after := describeStatus(run.Before), describeStatus(run.After)
	if old := slices.IndexFunc(run.Pods, func(p *timeline.Pod) bool { return p.Old }); old >= 0 {
		maps.Copy(before, describeSpec(run.Pods[old].Spec))
		maps.Copy(after, describeSpec(run.Pods[len(run.Pods)-1].Spec))
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		add(key, before[key], after[key])
	}
	return changes
}

func describeStatus(status recording.Status) map[string]string {
	return map[string]string{
		"strategy": status.Strategy, "maxSurge": status.MaxSurge, "maxUnavailable": status.MaxUnavailable,
		"minReady": status.MinReady.String(), "images": strings.Join(status.Images, ", "),
	}
}

func describeSpec(spec recording.PodSpec) map[string]string {
	return map[string]string{
		"gracePeriod": spec.Grace.String(), "preStop": perContainer(spec, describeHook),
		"readinessProbe": perContainer(spec, describeReadiness), "readinessGates": strings.Join(spec.Gates, ", "),
	}
}

// settingsOf reads the shutdown settings from an old pod and the readiness probe from a new one, as a rollout tests those.
func settingsOf(run *timeline.Run) map[string]string {
	settings := map[string]string{
		"rate": fmt.Sprintf("%g/s", run.Load.Rate), "protocol": run.Load.Protocol, "connections": run.Load.Connections,
		"responseTimeout": run.Load.ResponseTimeout.String(), "from": run.Load.From,
	}
	if run.Workload == nil {
		return settings
	}
	status := run.After
	settings["trigger"], settings["kubernetes"], settings["via"] = run.Workload.Trigger, run.Workload.Kubernetes, run.Load.Via
	settings["replicas"] = strconv.Itoa(status.Desired)
	maps.Copy(settings, describeStatus(status))
	if old := slices.IndexFunc(run.Pods, func(p *timeline.Pod) bool { return p.Old }); old >= 0 {
		spec := run.Pods[old].Spec
		settings["gracePeriod"], settings["preStop"] = spec.Grace.String(), perContainer(spec, describeHook)
		settings["readinessProbe"] = perContainer(run.Pods[len(run.Pods)-1].Spec, describeReadiness)
	}
	return settings
}

func perContainer(spec recording.PodSpec, describe func(recording.ContainerSpec) string) string {
	if len(spec.Containers) == 1 {
		return describe(spec.Containers[0])
	}
	parts := mapEach(spec.Containers, func(c recording.ContainerSpec) string { return c.Name + ": " + describe(c) })
	return strings.Join(parts, ", ")
}

func describeHook(container recording.ContainerSpec) string {
	switch hook := container.PreStop; {
	case hook == nil:
		return "none"
	case !hook.DoesMore:
		return "sleep " + hook.Sleep.String()
	case hook.Sleep > 0:
		return "sleep " + hook.Sleep.String() + ", then " + hook.Kind
	default:
		return hook.Kind
	}
}

func describeReadiness(container recording.ContainerSpec) string {
	if container.Readiness == nil {
		return "none"
	}
	return container.Readiness.Kind + " every " + container.Readiness.Period.String()
}
