package advice

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// This file has the fixes that are a matter of when a pod's containers stop.

func (a advisor) endpointRace(f *cause.Finding) Fix {
	return a.preStopSleep(f.Pod, f.Lag, "so that the pod keeps accepting until routes have dropped it")
}

func (a advisor) sidecarOrder(f *cause.Finding) Fix {
	other, server := f.Container, f.Pod.Server()
	if f.Variant == cause.StartedLate {
		fix := textf("Give %s a readiness probe of its own, so that the pod waits for both.", other.Name)
		if !f.Pod.EverOpen(other) {
			// Its port may be open on the loopback address only, where the kubelet cannot probe it.
			fix.addf("Or let %s's probe cover both.", server.Name)
			fix.add(a.notReady(&cause.Finding{Pod: f.Pod, Variant: cause.WarmingUp, Lag: f.Pod.LastOpened - f.Pod.Created}))
			return fix
		}
		fix.change.rest, fix.touches = a.readinessPatch(other, tcpProbe(other.Ports[0])), other.Name
		return fix
	}
	c := change{pod: f.Pod, sleep: max(server.Sleep(), sleepFor(time.Second)), drain: f.Lag + a.Work - server.Sleep()}
	fix := textf("Make %s outlive %s: give it a preStop sleep of %d s, against %d s for %[2]s, or make it a native "+
		"sidecar (an init container with restartPolicy Always), which is stopped last.",
		other.Name, server.Name, max(a.sleeps(c)[other.Name], wholeSeconds(other.Sleep())), wholeSeconds(c.sleep))
	if !f.Pod.SignalKnown() {
		c.sleep, c.drain = 0, c.drain+c.sleep-server.Sleep()
	}
	fix.change = c
	return fix
}

// sleepFor adds a margin to a measured lag, as one run seldom shows the worst case.
func sleepFor(lag time.Duration) time.Duration {
	return time.Duration(max(3, wholeSeconds(lag+lag/3+time.Second))) * time.Second
}

// newest is the pod that was created last.
func (a advisor) newest() *timeline.Pod { return a.Pods[len(a.Pods)-1] }

// preStopSleep advises a sleep that outlasts lag.
func (a advisor) preStopSleep(pod *timeline.Pod, lag time.Duration, purpose string) Fix {
	if a.RoutesToUnreadyPods() {
		return a.stopPublishingUnready("preStop sleep")
	}
	server := pod.Server()
	had := server.Sleep()
	// A rollout stops pods of the old template, so a sleep takes effect only in the rollout after the one that adds it.
	if newest := a.newest(); newest.New && newest.Server().Sleep() > max(had, lag) {
		return textf("The new pods already have a preStop sleep of %s, but this rollout stopped pods without it. "+
			"Run again to prove it.", words.Duration(newest.Server().Sleep()))
	}
	fix := Fix{change: change{pod: pod, sleep: sleepFor(max(lag, had))}, Outlast: lag}
	if pod.HookFailed {
		fix.change.sleep = max(sleepFor(lag), had)
	}
	verb := "Add a preStop sleep of"
	switch {
	case server.PreStop != nil && server.PreStop.DoesMore:
		verb = "Make the preStop hook, before its own work, sleep for"
	case pod.HookFailed && a.Workload.HasSleepAction():
		verb = "Replace the failing hook with Kubernetes' own preStop sleep of"
	case pod.HookFailed:
		verb = "Put sleep into the image, for a preStop sleep of"
	case had > 0:
		verb = fmt.Sprintf("Raise the preStop sleep from %s to", words.Duration(had))
	}
	fix.addf("%s %d s, with a grace period of %d s, %s.", verb, wholeSeconds(fix.change.sleep), a.graceFor(fix.change), purpose)
	if len(a.sleeps(fix.change)) > 1 {
		fix.addf("The other containers sleep longer, so that they outlive %s.", server.Name)
	}
	return fix
}

// stopPublishingUnready is the fix where publishNotReadyAddresses makes a setting of the pods useless.
func (a advisor) stopPublishingUnready(setting string) Fix {
	return textf("Turn off publishNotReadyAddresses on service/%s, and run again: while it is on, no %s keeps traffic from a pod. "+
		"Peers that need it can have a headless Service of their own.", a.Workload.Service, setting)
}

func (a advisor) rejectsWhileDraining(f *cause.Finding) Fix {
	cure := "it should answer normally after its stop signal, with \"Connection: close\", until it exits."
	switch {
	case a.Protocol.IsGRPC(), a.Protocol.IsHTTP2() && !a.Proxied:
		cure = "it should send GOAWAY on its stop signal, and answer normally whatever it still takes."
	case a.Protocol.IsWebSocket():
		cure = "it should answer normally after its stop signal, until it closes each WebSocket with code 1001."
	}
	fix := Fix{Text: "These came on kept connections, which no sleep moves, so the cure is in the server: " + cure}
	if f.Variant != cause.OnlyKeptConnections {
		fix = a.preStopSleep(f.Pod, f.Lag, "so that routes have dropped the pod before it starts to refuse work")
		if a.keepsConnections() {
			fix.addf("That leaves requests on kept connections, which need a change in the server: %s", cure)
		}
	}
	if slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return d.Error == recording.GRPCNotServing }) {
		fix.Text = "Many servers answer NOT_SERVING on purpose while they drain, and still serve calls: first run again with " +
			"--path /package.Service/Method to see whether real calls fail. " + fix.Text
	}
	return fix
}
