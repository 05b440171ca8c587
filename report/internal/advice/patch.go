package advice

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// change is what a fix does to the workload. Changes add up, so that a run has one patch.
type change struct {
	// pod is an old pod, whose hooks the change builds on. It is nil if it touches no hook.
	pod *timeline.Pod
	// sleep is the least that the serving container must sleep. The others are then made to outlive it.
	sleep time.Duration
	// stop is a shell command that stops the server and waits for it, after that sleep.
	stop string
	// drain is how long the server may run on after its signal, if that is longer than the run showed.
	drain time.Duration
	grace time.Duration
	// rest is a patch of anything else.
	rest object
}

func (c change) plus(other change) change {
	return change{
		cmp.Or(c.pod, other.pod), max(c.sleep, other.sleep), cmp.Or(c.stop, other.stop), max(c.drain, other.drain),
		max(c.grace, other.grace), merge(c.rest, other.rest),
	}
}

type object = map[string]any

// merge returns a patch that does what both do, and changes neither. Lists of objects are merged by name.
func merge(first, second object) object {
	if first == nil {
		return second
	}
	merged := maps.Clone(first)
	for key, value := range second {
		switch old := merged[key].(type) {
		case object:
			if more, isObject := value.(object); isObject {
				merged[key] = merge(old, more)
			}
		case []any:
			merged[key] = mergeByName(old, value.([]any))
		case nil:
			merged[key] = value
		}
	}
	return merged
}

func mergeByName(first, second []any) []any {
	merged := slices.Clone(first)
	for _, item := range second {
		named, isObject := item.(object)
		switch i := slices.IndexFunc(merged, func(other any) bool { return isObject && other.(object)["name"] == named["name"] }); {
		case i >= 0:
			merged[i] = merge(merged[i].(object), named)
		case isObject:
			merged = append(merged, item)
		}
	}
	return merged
}

func podPatch(spec object) object { return object{"spec": object{"template": object{"spec": spec}}} }

// containerPatch changes some fields of one container. It is nil for a container that is injected, as a patch
// would add that with no image, which the API server refuses.
func (a advisor) containerPatch(container recording.ContainerSpec, fields object) object {
	if a.isInjected(container.Name) {
		return nil
	}
	key := "containers"
	if container.Sidecar {
		key = "initContainers"
	}
	fields["name"] = container.Name
	return podPatch(object{key: []any{fields}})
}

// isInjected is false if the template is another object's, or was not recorded.
func (a advisor) isInjected(container string) bool {
	return len(a.After.Containers) > 0 && !slices.Contains(a.After.Containers, container)
}

func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// sleeps returns the preStop sleeps that a change sets, in seconds by container.
func (a advisor) sleeps(c change) map[string]int {
	if c.pod == nil {
		return nil
	}
	server, sleeps := c.pod.Server(), map[string]int{}
	if c.sleep > server.Sleep() || c.pod.HookFailed && c.sleep > 0 {
		sleeps[server.Name] = wholeSeconds(c.sleep)
	}
	// The same sleep would stop the others while the server is still finishing its requests.
	const margin = 2 * time.Second
	outlive := max(c.sleep, server.Sleep()) + a.drainTime(c) + margin
	for _, other := range c.pod.Spec.Containers {
		if other.Name != server.Name && !other.Sidecar && other.Sleep() < outlive-margin/2 {
			sleeps[other.Name] = wholeSeconds(outlive)
		}
	}
	return sleeps
}

// drainTime is how long the server runs on after its signal.
func (a advisor) drainTime(c change) time.Duration {
	drain := max(c.drain, a.Total.Latency.Quantile(0.99))
	for _, pod := range a.Pods {
		if stopped := min(pod.ServerView().Stopped.To, pod.Stopped.To+a.Work); stopped < timeline.Never && pod.Checked && !pod.Killed {
			drain = max(drain, stopped-pod.Deleted.To-pod.Server().Sleep())
		}
	}
	return drain
}

// graceFor returns a grace period, in seconds, that covers the sleeps and then the pod's shutdown.
func (a advisor) graceFor(c change) int {
	const spare = 5 * time.Second
	grace := max(c.grace, c.pod.Spec.Grace, max(c.sleep, c.pod.Server().Sleep())+max(spare, 2*a.drainTime(c)))
	for _, seconds := range a.sleeps(c) {
		grace = max(grace, time.Duration(seconds)*time.Second+spare)
	}
	return wholeSeconds(grace)
}

// patch writes a change as a strategic merge patch. It leaves alone a hook that does work of its own.
func (a advisor) patch(c change) object {
	if c.pod == nil {
		if c.grace > 0 {
			return merge(c.rest, podPatch(object{"terminationGracePeriodSeconds": wholeSeconds(c.grace)}))
		}
		return c.rest
	}
	var hooks object
	server, sleeps := c.pod.Server(), a.sleeps(c)
	for _, container := range c.pod.Spec.Containers {
		seconds, sleepChanged := sleeps[container.Name]
		old, stop := cmp.Or(container.PreStop, &recording.Hook{}), ""
		if container.Name == server.Name && (c.stop != "" || old.OnlyStops && sleepChanged) {
			stop, seconds = cmp.Or(c.stop, a.stopCommand(c.pod)), max(seconds, wholeSeconds(old.Sleep))
		}
		switch {
		case !sleepChanged && stop == "":
		case canReplaceHook(container, stop != "") && (!c.pod.HookFailed || a.Workload.HasSleepAction()):
			hooks = merge(hooks, a.containerPatch(container, object{"lifecycle": object{"preStop": a.hook(old, seconds, stop)}}))
		case container.Name == server.Name:
			return a.patch(change{grace: c.grace, rest: c.rest})
		}
	}
	if hooks == nil {
		return a.patch(change{grace: c.grace, rest: c.rest})
	}
	return merge(merge(hooks, c.rest), podPatch(object{"terminationGracePeriodSeconds": a.graceFor(c)}))
}

// canReplaceHook reports whether a new hook, which may stop the server, would do all that the container's does.
func canReplaceHook(container recording.ContainerSpec, stops bool) bool {
	hook := container.PreStop
	return hook == nil || !hook.DoesMore || hook.OnlyStops && stops
}

// hook removes the old hook's action if that is another, as a hook may have only one.
func (a advisor) hook(old *recording.Hook, seconds int, stop string) object {
	kind, action := "exec", object{"command": []any{"sleep", strconv.Itoa(seconds)}}
	switch {
	case stop != "":
		action = object{"command": []any{"sh", "-c", fmt.Sprintf("sleep %d; %s", seconds, stop)}}
	case a.Workload.HasSleepAction() || old.Kind == "sleep":
		kind, action = "sleep", object{"seconds": seconds}
	}
	hook := object{kind: action}
	if old.Kind != "" && old.Kind != kind {
		hook[old.Kind] = nil
	}
	return hook
}

// stopCommand returns a shell command that gives a known server its graceful signal, or "" if there is none.
func (a advisor) stopCommand(pod *timeline.Pod) string {
	if known, _ := a.recognise(pod); known != nil && known.signal != "" {
		return signalCommand(pod, known.signal)
	}
	return ""
}

// plainName matches a name that is safe in a shell command and in a pattern.
var plainName = regexp.MustCompile(`^[\w.:-]+$`)

// signalCommand returns a shell command that signals the server and waits for it to exit, or "" if no hook can do that.
func signalCommand(pod *timeline.Pod, signal string) string {
	view := pod.ServerView()
	process := view.Server()
	switch {
	case len(view.Processes) > 0 && !view.Shell:
		return ""
	case process.PID <= 1:
		return fmt.Sprintf("kill -%s 1; while kill -0 1; do sleep 1; done", signal)
	case !plainName.MatchString(process.Name):
		return ""
	}
	// Slim images have no pkill. A recorded name ends at its first space.
	find := fmt.Sprintf("'^%s' /proc/[0-9]*/comm", process.Name)
	return fmt.Sprintf("kill -%s $(grep -lsw %s | cut -d/ -f3); while grep -qsw %[2]s; do sleep 1; done", signal, find)
}
