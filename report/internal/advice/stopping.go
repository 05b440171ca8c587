package advice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// This file has the fixes for the causes that occur when a pod stops.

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
	sleeps, grace := map[string]int{}, a.graceFor(pod, 0)
	for _, container := range pod.Spec.Containers {
		if container.Name == server.Name || !container.Sidecar && container.Sleep() < sleep {
			sleeps[container.Name], grace = wholeSeconds(sleep), a.graceFor(pod, sleep)
		}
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

func (a advisor) inFlightCut(f *cause.Finding) Fix {
	cure := ": on its stop signal it should finish its requests before it exits."
	if a.Protocol.HasCloseFrame() {
		cure = ". " + a.gracefulClose(f.Drops)
	}
	fix := Fix{Text: "Only the application can mend this" + cure}
	// These protocols keep their connections, and requests on those go on arriving through any sleep.
	onlyKept := a.Protocol.HasCloseFrame() && !slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return !a.KeptToPod(d.Drop) })
	// A sleep that outlasts the routes also covers short requests. A sleep long enough for long requests would only hide the fault.
	if !onlyKept && !a.RoutesToUnreadyPods() && (f.Pod.Server().Sleep() < path.UsualLag || f.Pod.HookFailed) {
		lag := max(time.Second, f.Lag) + min(f.Longest, time.Second)
		fix = a.preStopSleep(f.Pod, lag, "so that requests have stopped coming before the signal does")
		fix.Text += " The full cure is in the application" + cure
	}
	if opening, maybe := a.mayBePHP(f.Pod); maybe && !a.Protocol.HasCloseFrame() {
		fix.Text += fmt.Sprintf(" %s stop it with SIGQUIT, as SIGTERM kills its workers at once, and set "+
			"process_control_timeout = %ds in its [global] section, as the default of 0 waits for nothing.",
			opening, wholeSeconds(2*f.Longest+time.Second))
	}
	return fix
}

func (a advisor) keepaliveCut(f *cause.Finding) Fix {
	const onlyApplication = "Only the application can mend this, as no sleep moves an established connection. "
	if a.Protocol.HasCloseFrame() {
		return Fix{Text: onlyApplication + a.gracefulClose(f.Drops)}
	}
	if opening, maybe := a.mayBePHP(f.Pod); maybe {
		return textf("No sleep moves an established connection. %s turn kept connections off in its client "+
			"(fastcgi_keep_conn in nginx), or stop it with SIGQUIT and set process_control_timeout = %ds.",
			opening, wholeSeconds(2*a.Total.Latency.Quantile(0.99)+time.Second))
	}
	return textf(onlyApplication + "On its stop signal it should go on answering for 2 s or more with \"Connection: close\", " +
		"finish those requests, and only then exit.")
}

func (a advisor) graceExceeded(f *cause.Finding) Fix {
	const ignored = "The application did not act on its stop signal, so a longer grace period only delays the kill. " +
		"On that signal it should close kept connections, finish its requests and exit. "
	server := f.Pod.Server()
	switch {
	case f.Variant == cause.OpenWebSockets:
		return textf("A held WebSocket never finishes by itself, so a longer grace period only delays the cut. %s "+
			"Check too that the signal reaches it: a shell as the first process may swallow it.", a.gracefulClose(f.Drops))
	case f.Variant == cause.IgnoredSignal && slices.Contains([]string{"sh", "bash", "ash", "dash"}, server.Program):
		return textf(ignored + "Its first process is a shell, which passes no signal on: start the server with exec.")
	case f.Variant == cause.IgnoredSignal:
		return textf(ignored + "Check that the signal reaches it: a shell or a wrapper as the first process may swallow it.")
	}
	grace := wholeSeconds(max(2*f.Pod.Grace, server.Sleep()+2*f.Longest+5*time.Second))
	fix := textf("Set terminationGracePeriodSeconds to %d: it must cover the preStop hook (%s) and then "+
		"the slowest request (at least %s).", grace, words.Duration(server.Sleep()), words.Duration(f.Longest))
	fix.Patch = podPatch(object{"terminationGracePeriodSeconds": grace})
	return fix
}

func (a advisor) rejectsWhileDraining(f *cause.Finding) Fix {
	cure := "it should answer normally after its stop signal, with \"Connection: close\", until it exits."
	switch {
	case a.Protocol.IsGRPC(), a.Protocol.IsHTTP2() && !a.Proxied:
		cure = "it should send GOAWAY on its stop signal, and answer normally whatever it still takes."
	case a.Protocol.IsWebSocket():
		cure = "it should answer normally after its stop signal, until it closes each WebSocket with code 1001."
	}
	fix := Fix{Text: "These came on kept connections, which no sleep moves, so only the application can mend it: " + cure}
	if f.Variant != cause.OnlyKeptConnections {
		fix = a.preStopSleep(f.Pod, f.Lag, "so that routes have dropped the pod before it starts to refuse work")
		fix.Text += " Kept connections need a change in the application: " + cure
	}
	if slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return d.Error == recording.GRPCNotServing }) {
		fix.Text = "Many servers answer NOT_SERVING on purpose while they drain, and still serve calls: first run again with " +
			"--path /package.Service/Method to see whether real calls fail. " + fix.Text
	}
	return fix
}

// gracefulClose says how a server should close its connections. It is empty for a protocol with no close frame.
func (a advisor) gracefulClose(drops cause.Drops) string {
	const opening = "On its stop signal it should "
	switch {
	case !a.Protocol.HasCloseFrame():
		return ""
	case a.Protocol.IsWebSocket() && drops.Mostly(func(d *cause.Drop) bool { return d.Error == recording.WSClosed }):
		return "It does send a close frame, but should first answer the messages that it has. " +
			"A message that crosses the close frame is lost even so, unless the client sends it again."
	case a.Protocol.IsWebSocket():
		return opening + "send each WebSocket a close frame with code 1001 (going away), wait for the replies, and only then " +
			"exit. An HTTP server's graceful shutdown seldom covers upgraded connections."
	case drops.Mostly(func(d *cause.Drop) bool { return d.Detail == recording.AfterGoAway }):
		return "It does send GOAWAY, but exits with streams still open: it should wait for them, so raise or remove " +
			"the time limit on its graceful stop, and check that its main function waits for that stop."
	case a.Protocol.IsGRPC():
		return opening + "send GOAWAY, finish the calls that it has taken, and only then exit: GracefulStop and not Stop " +
			"in Go, shutdown and awaitTermination in Java, stop with a grace time in Python."
	case a.Proxied: // the protocol between the proxy and the pods is not known
		return opening + "tell the proxy to leave, with GOAWAY over HTTP/2 or \"Connection: close\" over HTTP/1.1, " +
			"finish its requests, and only then exit."
	}
	return opening + "send GOAWAY, finish the streams that it has taken, and only then exit, as Server.Shutdown does in Go " +
		"and SIGQUIT in nginx."
}

// mayBePHP reports whether the server may be php-fpm. opening starts the advice, and says how sure that is.
func (a advisor) mayBePHP(pod *timeline.Pod) (opening string, maybe bool) {
	const fastCGIPort = 9000
	runsIt := slices.ContainsFunc(pod.Spec.Containers, func(c recording.ContainerSpec) bool { return strings.HasPrefix(c.Program, "php-fpm") })
	saysPHP := slices.ContainsFunc(slices.Collect(maps.Values(a.Senders)), func(s recording.Sender) bool {
		return strings.HasPrefix(s.Software, "PHP")
	})
	fastCGI := a.Protocol == "fastcgi"
	if runsIt || saysPHP && fastCGI {
		return "For php-fpm:", true
	}
	return "If this is php-fpm:", saysPHP || fastCGI || a.Proxied && pod.Spec.Port == fastCGIPort
}
