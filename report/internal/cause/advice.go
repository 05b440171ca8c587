package cause

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

type object = map[string]any

func podPatch(spec object) object { return object{"spec": object{"template": object{"spec": spec}}} }

func listOf(container recording.ContainerSpec) string {
	if container.Sidecar {
		return "initContainers"
	}
	return "containers"
}

func containerPatch(container recording.ContainerSpec, fields object) object {
	fields["name"] = container.Name
	return podPatch(object{listOf(container): []any{fields}})
}

// sleepFor adds a margin to a lag, as one run seldom shows the worst.
func sleepFor(lag time.Duration) time.Duration {
	return time.Duration(max(3, wholeSeconds(lag+lag/3+time.Second))) * time.Second
}

func (in *inquiry) routesToAnyPod() bool { return in.Workload != nil && in.Workload.PublishesNotReady }

// adviseService sets the fix for a Service that routes to any pod, where a setting of the pods is of no use.
func (in *inquiry) adviseService(f *Finding, setting string) {
	f.Fix = fmt.Sprintf("Turn off publishNotReadyAddresses on service/%s, and run again: while it is on, no %s keeps traffic from a pod. "+
		"Peers that need it can have a headless Service of their own.", in.Workload.Service, setting)
}

// adviseSleep sets the fix to a preStop sleep that outlasts lag.
func (in *inquiry) adviseSleep(f *Finding, lag time.Duration, purpose string) {
	if in.routesToAnyPod() {
		in.adviseService(f, "preStop sleep")
		return
	}
	pod := f.Pods[0]
	server := pod.Server()
	had := server.Sleep()
	sleep := sleepFor(max(lag, had))
	if pod.HookFailed {
		sleep = max(sleepFor(lag), had)
	}
	// A rollout stops pods of the old template, so a fix shows only in the rollout after the one that brings it.
	if newest := in.Pods[len(in.Pods)-1]; newest.New && newest.Server().Sleep() > max(had, lag) {
		f.Fix = fmt.Sprintf("The new pods already have a preStop sleep of %s, but this rollout stopped pods without it. "+
			"Run again to prove it.", words.Duration(newest.Server().Sleep()))
		return
	}

	// The other containers get it too, or they would now stop before the one that needs them.
	sleeps := map[string]time.Duration{}
	for _, container := range pod.Spec.Containers {
		if container.Name == server.Name || !container.Sidecar && container.Sleep() < sleep {
			sleeps[container.Name] = sleep
		}
	}
	var grace int
	f.Patch, grace = in.sleepPatch(pod, sleeps)
	if !pod.HookFailed || f.Patch != nil && in.Workload.HasSleepAction() {
		f.Sleeps, f.Outlast = sleeps, lag
	}
	verb := "Add a preStop sleep of"
	switch {
	case server.PreStop != nil && server.PreStop.DoesMore:
		verb = "Make the preStop hook, before its own work, sleep for"
	case pod.HookFailed && in.Workload.HasSleepAction():
		verb = "Replace the failing hook with Kubernetes' own preStop sleep of"
	case pod.HookFailed:
		verb, f.Patch = "Put sleep into the image, for a preStop sleep of", nil
	case had > 0:
		verb = fmt.Sprintf("Raise the preStop sleep from %s to", words.Duration(had))
	}
	f.Fix = fmt.Sprintf("%s %d s, with a grace period of %d s, %s.", verb, wholeSeconds(sleep), grace, purpose)
}

// sleepPatch gives containers their sleeps, and returns the grace period that goes with them.
// The patch is nil if it would replace a hook that does more than sleep.
func (in *inquiry) sleepPatch(pod *timeline.Pod, sleeps map[string]time.Duration) (patch object, grace int) {
	shutdown := max(5*time.Second, 2*in.Total.Latency.Quantile(0.99))
	if pod.Exited.To < timeline.Never && !pod.Killed() {
		shutdown = max(shutdown, 2*(pod.Exited.To-pod.SignalAt))
	}
	grace = wholeSeconds(max(pod.Spec.Grace, slices.Max(append(slices.Collect(maps.Values(sleeps)), 0))+shutdown))
	spec := object{"terminationGracePeriodSeconds": grace}
	for _, container := range pod.Spec.Containers {
		sleep, changed := sleeps[container.Name]
		if !changed {
			continue
		}
		if container.PreStop != nil && container.PreStop.DoesMore {
			return nil, grace
		}
		hook := object{"exec": object{"command": []any{"sleep", strconv.Itoa(wholeSeconds(sleep))}}}
		if in.Workload.HasSleepAction() || container.PreStop != nil && container.PreStop.Kind == "sleep" {
			hook = object{"sleep": object{"seconds": wholeSeconds(sleep)}}
			if container.PreStop != nil && container.PreStop.Kind == "exec" {
				hook["exec"] = nil
			}
		}
		list, _ := spec[listOf(container)].([]any)
		spec[listOf(container)] = append(list, object{"name": container.Name, "lifecycle": object{"preStop": hook}})
	}
	if len(spec) == 1 {
		return nil, grace
	}
	return podPatch(spec), grace
}

// adviseCapacity sets the fix to a rollout that keeps every replica available.
func (in *inquiry) adviseCapacity(f *Finding, purpose string) {
	status := in.After
	limits := object{"maxUnavailable": 0}
	if surge := strings.TrimSuffix(status.MaxSurge, "%"); surge == "" || surge == "0" {
		limits["maxSurge"] = 1
	}
	f.Fix = "Roll with maxUnavailable 0 and a maxSurge of 1 or more, " + purpose + "."
	switch kind := cmp.Or(in.Workload, &recording.Workload{}).Kind; {
	case kind == "StatefulSet":
		f.Fix = fmt.Sprintf("A StatefulSet stops a pod before it starts its successor, so it needs a spare one: run %d replicas.", status.Desired+1)
		f.Patch = object{"spec": object{"replicas": status.Desired + 1}}
	case strings.TrimSuffix(status.MaxUnavailable, "%") == "0":
		f.Fix = "maxUnavailable is already 0, so pods left the Service for another reason: look for failing readiness " +
			"probes and evictions, and for a Service selector that the new pods do not match."
	case kind == "Deployment":
		f.Patch = object{"spec": object{"strategy": object{"type": "RollingUpdate", "rollingUpdate": limits}}}
	case kind == "DaemonSet":
		f.Patch = object{"spec": object{"updateStrategy": object{"type": "RollingUpdate", "rollingUpdate": limits}}}
	case kind == "DeploymentConfig":
		f.Patch = object{"spec": object{"strategy": object{"type": "Rolling", "recreateParams": nil, "rollingParams": limits}}}
	case status.Strategy == "Canary":
		f.Patch = object{"spec": object{"strategy": object{"canary": limits}}}
	}
}

func describeStrategy(status recording.Status) string {
	if status.MaxUnavailable == "" {
		return "the " + status.Strategy + " strategy"
	}
	return "maxUnavailable " + status.MaxUnavailable
}

// php reports whether the server may be php-fpm, with words to open the advice that say how sure that is.
func (in *inquiry) php(pod *timeline.Pod) (opening string, is bool) {
	const fastCGIPort = 9000
	runsIt := slices.ContainsFunc(pod.Spec.Containers, func(c recording.ContainerSpec) bool { return strings.HasPrefix(c.Program, "php-fpm") })
	saysPHP := slices.ContainsFunc(slices.Collect(maps.Values(in.Senders)), func(s recording.Sender) bool {
		return strings.HasPrefix(s.Software, "PHP")
	})
	fastCGI := in.Load.Protocol == "fastcgi"
	if runsIt || saysPHP && fastCGI {
		return "For php-fpm:", true
	}
	return "If this is php-fpm:", saysPHP || fastCGI || in.proxied() && pod.Spec.Port == fastCGIPort
}
