package advice

import (
	"cmp"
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

// This file has the fixes for requests that a stopping server did not finish.

func (a advisor) inFlightCut(f *cause.Finding) Fix {
	// These protocols keep their connections, and requests on those go on arriving through any sleep.
	onlyKept := a.Protocol.HasCloseFrame() && !slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return !a.KeptToPod(d.Drop) })
	fix, cured := a.finishRequests(f)
	switch {
	case onlyKept, a.RoutesToUnreadyPods():
	case cured:
		fix.add(a.outlastRoutes(f.Pod))
	default:
		// Requests that arrive on kept connections say nothing of routes.
		lag := min(max(time.Second, f.Lag), a.Lag) + f.Longest
		if lag >= f.Pod.Server().Sleep() || f.Pod.HookFailed {
			sleep := a.preStopSleep(f.Pod, lag, "so that the last request routed to the pod has finished before the signal")
			if a.keepsConnections() {
				sleep.addf("That leaves requests on kept connections, which no sleep moves.")
			}
			sleep.add(fix)
			return sleep
		}
	}
	return fix
}

// keepsConnections reports whether requests may reach a pod on kept connections.
func (a advisor) keepsConnections() bool { return a.Proxied || a.Kept }

func (a advisor) keepaliveCut(f *cause.Finding) Fix {
	fix, cured := a.finishRequests(f)
	known, _ := a.recognise(f.Pod)
	switch {
	case a.Protocol.HasCloseFrame():
	// Such a server finishes what it has taken, so what it loses is a request that crosses the close of an idle connection.
	case !f.Pod.MissedSignal() && known != nil && (known.signal == sigterm || known.signal != "" && f.Variant == cause.IdleClose):
		fix = a.avoidKeptConnections(f, known)
	case cured:
		fix.add(a.outlastRoutes(f.Pod))
		return fix
	case known == nil:
		fix.addf("Before that, it should go on answering for 2 s or more with \"Connection: close\".")
	case known.signal == "":
		fix.addf("%s", known.kept)
	}
	fix.Text = "No sleep moves an established connection. " + fix.Text
	return fix
}

func (a advisor) avoidKeptConnections(f *cause.Finding, known *server) Fix {
	fix := textf("The server is %s. %s", known.name, known.kept)
	fix.add(a.setVariable(f, known.keptEnv))
	return fix
}

// finishRequests says how to make the server finish its requests. cured is set if the fix's own change is known to do that.
func (a advisor) finishRequests(f *cause.Finding) (fix Fix, cured bool) {
	known, sure := a.recognise(f.Pod)
	if fix, cured = a.passSignalOn(f, known); fix.Text == "" {
		fix = replaceSignal(f, known)
	}
	switch {
	case known != nil && known.signal == sigterm && fix.Text != "":
		// Once it gets the signal, it closes those connections, and a request that crosses the close is still lost.
		if !a.Protocol.HasCloseFrame() && slices.ContainsFunc(f.Drops, func(d *cause.Drop) bool { return a.KeptToPod(d.Drop) }) {
			fix.add(a.avoidKeptConnections(f, known))
		}
		return fix, cured
	case a.Protocol.HasCloseFrame() && (known == nil || known.signal == "" || a.Protocol.IsWebSocket()):
		fix.addf("%s", a.gracefulClose(f.Drops))
		return fix, false
	case known == nil:
		fix.addf("On its stop signal, the server should finish its requests before it exits.")
		return fix, false
	case sure:
		fix.addf("The server is %s.", known.name)
	default:
		fix.addf("The server may be %s.", known.name)
	}
	fix.addf("%s", withLimit(known.finish, f, 1))
	if known.signal != "" && known.signal != sigterm && fix.change.stop == "" {
		if fix.change.stop = signalCommand(f.Pod, known.signal); fix.change.stop == "" {
			fix.addf("Its image has no shell for a hook, so build it with STOPSIGNAL SIG%s.", known.signal)
			return fix, false
		}
		fix.change.pod, fix.change.drain, cured = f.Pod, f.Longest, true
		if hook := f.Pod.Server().PreStop; hook != nil && hook.OnlyStops {
			fix.addf("Its preStop hook must send that and then wait for it to exit, as SIGTERM follows the hook.")
		} else {
			fix.addf("Send that from a preStop hook, which needs sh and waits for it to exit, or build the image with STOPSIGNAL SIG%s.", known.signal)
		}
	}
	fix.add(a.setVariable(f, known.env))
	// Which framework a JVM or .NET runs is not known, so only uWSGI's variable is sure to work.
	return fix, cured || known.name == "uWSGI"
}

// passSignalOn is the fix where another process gets the server's stop signal. It is empty where none does.
func (a advisor) passSignalOn(f *cause.Finding, known *server) (fix Fix, cured bool) {
	if !f.Pod.MissedSignal() {
		return fix, false
	}
	view := f.Pod.ServerView()
	wrapper, _ := view.Wrapper()
	process := view.Server()
	name := cmp.Or(process.Runs, process.Name)
	switch wrapper.Runs {
	case "":
		fix = textf("End the start script with 'exec %s ...', so that it gets the stop signal itself.", name)
	case "supervisord", "pm2":
		fix = textf("Make %s stop %s gracefully and wait for it, or run %[2]s as the container's command.", wrapper.Runs, name)
	default:
		fix = textf("Run %s as the container's command, and not through %s.", name, wrapper.Runs)
	}
	signal := sigterm
	if known != nil {
		signal = cmp.Or(known.signal, signal)
	}
	if stop := signalCommand(f.Pod, signal); stop != "" && known != &phpFPM && timeline.HandlesTerm(process) {
		fix.addf("With no new image, a preStop hook can send it SIG%s and wait.", signal)
		fix.change = change{pod: f.Pod, stop: stop, drain: f.Longest}
		cured = known != nil && known.signal != ""
	}
	return fix, cured
}

// replaceSignal is the fix where the exit code shows that the image's stop signal is not SIGTERM. It is empty otherwise.
func replaceSignal(f *cause.Finding, known *server) (fix Fix) {
	code := f.Pod.Exits[f.Pod.Server().Name].Code
	signal := map[int]string{128 + 2: "SIGINT", 128 + 3: "SIGQUIT"}[code]
	if known == &goServer && code == 2 {
		signal = "SIGQUIT" // the runtime exits so after its stack dump, as it does after a panic
	}
	if signal == "" {
		return fix
	}
	fix = textf("Exit code %d fits %s: if the image inherits that STOPSIGNAL, set it to SIGTERM.", code, signal)
	if stop := signalCommand(f.Pod, sigterm); stop != "" {
		fix.addf("With no new image, a preStop hook can send SIGTERM and wait.")
		fix.change = change{pod: f.Pod, stop: stop, drain: f.Longest}
	}
	return fix
}

// withLimit puts a time limit that covers the finding's requests into text, in seconds.
func withLimit(text string, f *cause.Finding, least int) string {
	return strings.ReplaceAll(text, "{limit}", strconv.Itoa(max(least, wholeSeconds(2*f.Longest+time.Second))))
}

func (a advisor) setVariable(f *cause.Finding, v variable) Fix {
	const usualDefault = 30 // the variable must not lower it
	value := withLimit(v.value, f, usualDefault)
	switch {
	case v.name == "":
		return Fix{}
	case slices.Contains(f.Pod.Server().Variables, v.name):
		return textf("The container already sets %s, which the patch leaves alone: check that it holds '%s', "+
			"and that the command line does not override it.", v.name, value)
	case slices.Contains(a.newest().Server().Variables, v.name):
		return textf("The new pods already set %s, but this rollout stopped pods without it. If it holds '%s', run again to prove it.", v.name, value)
	}
	fix := textf("The variable %s sets that from the manifest, unless the command line overrides it. "+
		"If the image or envFrom gives it a value, keep that too.", v.name)
	env := []any{object{"name": v.name, "value": value}}
	fix.change = change{drain: f.Longest, rest: a.containerPatch(f.Pod.Server(), object{"env": env})}
	return fix
}

// outlastRoutes adds a sleep for a server that has too short a one, as stopping properly is what causes an endpoint race.
func (a advisor) outlastRoutes(pod *timeline.Pod) Fix {
	if pod.Server().Sleep() >= path.UsualLag && !pod.HookFailed || a.RoutesToUnreadyPods() {
		return Fix{}
	}
	return a.preStopSleep(pod, time.Second, "so that routes have dropped the pod before it stops accepting")
}

func (a advisor) graceExceeded(f *cause.Finding) Fix {
	server := f.Pod.Server()
	switch f.Variant {
	case cause.OpenWebSockets:
		fix := textf("A held WebSocket never finishes by itself, so a longer grace period only delays the cut.")
		finish, _ := a.finishRequests(f)
		fix.add(finish)
		return fix
	case cause.IgnoredSignal:
		fix := textf("The server did not act on its stop signal, so a longer grace period only delays the kill.")
		finish, _ := a.finishRequests(f)
		if fix.add(finish); f.Pod.ServerView().Server().PID == 0 {
			fix.addf("Check that the signal reaches it: a shell as the first process passes none on, unless it starts the server with exec.")
		}
		// A sleep goes into the patch only beside a change that makes the server stop, as alone it cures nothing.
		if sleep := a.outlastRoutes(f.Pod); finish.change.stop != "" || finish.change.rest != nil {
			fix.add(sleep)
		} else if sleep.change.sleep > 0 {
			fix.addf("Once it stops on the signal, it also needs a preStop sleep of %d s, so that routes have dropped it by then.", wholeSeconds(sleep.change.sleep))
		}
		return fix
	}
	grace := max(2*f.Pod.Grace, server.Sleep()+2*f.Longest+5*time.Second)
	if newest := a.newest(); newest.Spec.Grace >= grace {
		return textf("The new pods already have a grace period of %s, but this rollout stopped pods without it. Run again to prove it.",
			words.Duration(newest.Spec.Grace))
	}
	fix := textf("Set terminationGracePeriodSeconds to %d: it must cover the preStop hook (%s) and then "+
		"the slowest request (at least %s).", wholeSeconds(grace), words.Duration(server.Sleep()), words.Duration(f.Longest))
	fix.change.grace = grace
	return fix
}

// gracefulClose says how a server should close connections that have a close frame.
func (a advisor) gracefulClose(drops cause.Drops) string {
	const opening = "On its stop signal, the server should "
	switch {
	case a.Protocol.IsWebSocket() && drops.Mostly(func(d *cause.Drop) bool { return d.Error == recording.WSClosed }):
		return "The server does send a close frame, but should first answer the messages that it has. " +
			"A message that crosses the close frame is lost even so, unless the client sends it again."
	case a.Protocol.IsWebSocket():
		return opening + "send each WebSocket a close frame with code 1001 (going away), wait for the replies, and only then " +
			"exit. An HTTP server's graceful shutdown seldom covers upgraded connections."
	case drops.Mostly(func(d *cause.Drop) bool { return d.Detail == recording.AfterGoAway }):
		return "The server does send GOAWAY, but exits with streams still open: it should wait for them, so raise or remove " +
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
