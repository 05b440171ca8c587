package advice

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

func (a advisor) endpointRace(f *cause.Finding) Fix {
	return a.preStopSleep(f.Pod, f.Lag, "so that the pod keeps accepting until routes have dropped it")
}

func (a advisor) sidecarOrder(f *cause.Finding) Fix {
	other, server := f.Container, f.Pod.Server()
	if f.Variant == cause.StartedLate {
		fix := textf("Give %s a readiness probe of its own, so that the pod waits for both.", other.Name)
		fix.Patch = readinessPatch(other, tcpProbe(other.Ports[0]))
		return fix
	}
	serverSleep := max(server.Sleep(), sleepFor(time.Second))
	sleep := serverSleep + max(2*time.Second, 2*a.Total.Latency.Quantile(0.99))
	fix := textf("Make %s outlive %s: give it a preStop sleep of %d s, against %d s for %[2]s, or make it a native "+
		"sidecar (an init container with restartPolicy Always), which is stopped last.",
		other.Name, server.Name, wholeSeconds(sleep), wholeSeconds(serverSleep))
	fix.Sleeps = map[string]int{other.Name: wholeSeconds(sleep)}
	if server.Sleep() < serverSleep && f.Pod.SignalKnown() {
		fix.Sleeps[server.Name] = wholeSeconds(serverSleep)
	}
	fix.Patch = a.sleepPatch(f.Pod, fix.Sleeps, a.graceFor(f.Pod, sleep))
	return fix
}

func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// sleepFor adds a margin to a measured lag, as one run seldom shows the worst case.
func sleepFor(lag time.Duration) time.Duration {
	return time.Duration(max(3, wholeSeconds(lag+lag/3+time.Second))) * time.Second
}

// preStopSleep advises a sleep that outlasts lag.
func (a advisor) preStopSleep(pod *timeline.Pod, lag time.Duration, purpose string) Fix {
	if a.RoutesToUnreadyPods() {
		return a.stopPublishingUnready("preStop sleep")
	}
	server := pod.Server()
	had := server.Sleep()
	// A rollout stops pods of the old template, so a sleep takes effect only in the rollout after the one that adds it.
	if newest := a.Pods[len(a.Pods)-1]; newest.New && newest.Server().Sleep() > max(had, lag) {
		return textf("The new pods already have a preStop sleep of %s, but this rollout stopped pods without it. "+
			"Run again to prove it.", words.Duration(newest.Server().Sleep()))
	}
	sleep := sleepFor(max(lag, had))
	if pod.HookFailed {
		sleep = max(sleepFor(lag), had)
	}

	// The other containers must sleep too, or they would now stop before the server that needs them.
	sleeps, grace := map[string]int{}, a.graceFor(pod, sleep)
	for _, container := range pod.Spec.Containers {
		if container.Name == server.Name || !container.Sidecar && container.Sleep() < sleep {
			sleeps[container.Name] = wholeSeconds(sleep)
		}
	}
	if len(sleeps) == 0 {
		grace = a.graceFor(pod, 0) // the recording has no spec of the pod
	}
	fix := Fix{Patch: a.sleepPatch(pod, sleeps, grace)}
	if !pod.HookFailed || fix.Patch != nil && a.Workload.HasSleepAction() {
		fix.Sleeps, fix.Outlast = sleeps, lag
	}
	verb := "Add a preStop sleep of"
	switch {
	case server.PreStop != nil && server.PreStop.DoesMore:
		verb = "Make the preStop hook, before its own work, sleep for"
	case pod.HookFailed && a.Workload.HasSleepAction():
		verb = "Replace the failing hook with Kubernetes' own preStop sleep of"
	case pod.HookFailed:
		verb, fix.Patch = "Put sleep into the image, for a preStop sleep of", nil
	case had > 0:
		verb = fmt.Sprintf("Raise the preStop sleep from %s to", words.Duration(had))
	}
	fix.Text = fmt.Sprintf("%s %d s, with a grace period of %d s, %s.", verb, wholeSeconds(sleep), grace, purpose)
	return fix
}

// stopPublishingUnready is the fix where publishNotReadyAddresses makes a setting of the pods useless.
func (a advisor) stopPublishingUnready(setting string) Fix {
	return textf("Turn off publishNotReadyAddresses on service/%s, and run again: while it is on, no %s keeps traffic from a pod. "+
		"Peers that need it can have a headless Service of their own.", a.Workload.Service, setting)
}

// graceFor returns a grace period, in seconds, that covers a sleep and then the pod's shutdown.
func (a advisor) graceFor(pod *timeline.Pod, sleep time.Duration) int {
	shutdown := max(5*time.Second, 2*a.Total.Latency.Quantile(0.99))
	if pod.Exited.To < timeline.Never && !pod.Killed {
		shutdown = max(shutdown, 2*(pod.Exited.To-pod.SignalAt))
	}
	return wholeSeconds(max(pod.Spec.Grace, sleep+shutdown))
}

// sleepPatch returns nil if the patch would replace a hook that does more than sleep.
func (a advisor) sleepPatch(pod *timeline.Pod, sleeps map[string]int, grace int) object {
	if len(sleeps) == 0 {
		return nil
	}
	spec := object{"terminationGracePeriodSeconds": grace}
	for _, container := range pod.Spec.Containers {
		seconds, changed := sleeps[container.Name]
		if !changed {
			continue
		}
		old := cmp.Or(container.PreStop, &recording.Hook{})
		if old.DoesMore {
			return nil
		}
		hook := object{"exec": object{"command": []any{"sleep", strconv.Itoa(seconds)}}}
		if a.Workload.HasSleepAction() || old.Kind == "sleep" {
			hook = object{"sleep": object{"seconds": seconds}}
			if old.Kind == "exec" {
				hook["exec"] = nil
			}
		}
		addContainer(spec, container, object{"lifecycle": object{"preStop": hook}})
	}
	return podPatch(spec)
}
