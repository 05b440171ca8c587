package cause

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// notReady: a new pod got traffic before it could serve.
var notReady = cause{
	name: "not-ready", event: becameReady,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if !s.New || s.FirstRouted().From > in.attempt(d).To || d.Start > s.Signalled.From || !in.mayReach(d, s) {
			return ruledOut
		}
		return max(in.notListening(d, s), in.warmingUp(d, s))
	},
	advise: func(in *inquiry, f *Finding) {
		pod := f.Pods[0]
		server := pod.Server()
		wait := words.Duration(latest(f.Drops, func(d *Drop) time.Duration { return d.Start - d.Pods[0].FirstRouted().To }))
		probe, kind := tcpProbe(pod.Spec.Port), "that connects to its port"
		f.Evidence = fmt.Sprintf("%s got connections before listening, for up to %s after becoming ready.",
			words.Count(len(f.Pods), "new pod"), wait)
		if listening := count(f.Drops, func(d *Drop) bool { return in.notListening(d, in.suspects[d.Pods[0]]) == ruledOut }); 2*listening > len(f.Drops) {
			f.Evidence = fmt.Sprintf("%s gave %s for up to %s after becoming ready.", words.Count(len(f.Pods), "new pod"), errorsOf(f.Drops), wait)
			probe, kind = in.httpProbe(pod.Spec.Port), "that makes a real request"
			if in.speaksGRPC() {
				probe, kind = in.grpcProbe(pod.Spec.Port), "that asks a gRPC health service, which answers SERVING only once calls work"
			}
		}
		if pod.Checked && !pod.Accepting.Happened() {
			f.Evidence += fmt.Sprintf(" %s never listened on port %d during the run.", pod.Name, pod.Spec.Port)
		}
		if in.routesToAnyPod() {
			in.adviseService(f, "readiness probe")
			return
		}
		f.Fix = fmt.Sprintf("Give container %s a readiness probe %s.", server.Name, kind)
		if server.Readiness == nil {
			f.Evidence += " There is no readiness probe."
		} else {
			f.Evidence += fmt.Sprintf(" The %s readiness probe passed too early.", server.Readiness.Kind)
			f.Fix = fmt.Sprintf("Make the readiness probe of container %s one %s.", server.Name, kind)
		}
		if probe != nil && pod.Spec.Port != 0 {
			f.Patch = containerPatch(server, object{"readinessProbe": replacing(probe, server.Readiness)})
		}
	},
}

func (in *inquiry) notListening(d *Drop, s *suspect) strength {
	if !d.is(noConnection) || d.Reused && !in.proxied() {
		return ruledOut
	}
	if s.Checked {
		if d.Start <= s.Accepting.To+in.Slack && in.couldNotConnect(d, s) && (s.Accepting.From > s.Created || !in.provesListening(s)) {
			return strong
		}
		return ruledOut
	}
	// With no checks, time alone cannot tell this from the stop of the pod that it replaces.
	switch {
	case !d.is(refusal) || in.provesListening(s):
		return ruledOut
	case d.known != nil, in.inFirstBurst(d, s):
		return strong
	}
	return ruledOut
}

// provesListening reports whether the pod cannot be routed to before its port is open.
func (in *inquiry) provesListening(s *suspect) bool {
	server := s.Server()
	return !in.routesToAnyPod() && slices.ContainsFunc([]*recording.Probe{server.Readiness, server.Startup}, func(probe *recording.Probe) bool {
		return probe != nil && probe.Port == s.Spec.Port && probe.Port != 0
	})
}

func (in *inquiry) inFirstBurst(d *Drop, s *suspect) bool {
	return d.Start <= max(s.unreadyUntil, s.FirstRouted().To+usualLag)
}

// warmingUp weighs a bad answer or a hang from a pod that listens, and later serves well.
func (in *inquiry) warmingUp(d *Drop, s *suspect) strength {
	if !d.is(badAnswer|hang) || s.Port(s.Spec.Port, in.attempt(d))&timeline.Open == 0 {
		return ruledOut
	}
	lasting := d.class.lasting
	switch failing, mended := s.failedAtFirst(d.Error); {
	case failing > 0 && (mended || !lasting && failing == len(s.Answers)):
		if failing < len(s.Answers) && d.Start > s.Answers[failing].To {
			return ruledOut
		}
		return strong
	case lasting || !in.inFirstBurst(d, s) || in.asked(d, s) == ruledOut && d.is(badAnswer):
		return ruledOut
	case d.known != nil && d.is(badAnswer):
		return plausible
	case d.class.justBeforeNew > 0 && d.known == nil:
		return ruledOut // it was going on before any new pod took traffic
	case in.strays(d) && d.Start > s.unreadyUntil:
		return ruledOut
	case metSilence(d) && (d.Start > in.firstRace || d.Start > in.firstStop && d.Start > s.unreadyUntil):
		return ruledOut // a proxy's time-out is more often a route to a pod that has gone
	}
	return possible
}

// firstAnswers counts the direct requests that failed with an error from the start, and reports
// whether enough good ones, and only good ones, followed.
func firstAnswers(answers []timeline.Check, failure string) (failing int, mended bool) {
	const enough = 8
	for failing < len(answers) && answers[failing].Error == failure {
		failing++
	}
	later := answers[failing:]
	return failing, len(later) >= enough && !slices.ContainsFunc(later, func(c timeline.Check) bool { return c.Error == failure })
}

func tcpProbe(port int) object {
	return object{"tcpSocket": object{"port": port}, "periodSeconds": 1}
}

// httpProbe asks for what the load does. It is nil where that is not a plain request to the pod.
func (in *inquiry) httpProbe(port int) object {
	if in.proxied() || len(in.Load.Targets) == 0 || in.Load.Targets[0].Method != http.MethodGet {
		return nil
	}
	address, err := url.Parse(in.Load.Targets[0].URL)
	scheme := map[string]string{"http": "HTTP", "https": "HTTPS"}[in.Load.Protocol]
	if err != nil || scheme == "" || address.RawQuery != "" {
		return nil
	}
	return object{"httpGet": object{"path": address.Path, "port": port, "scheme": scheme}, "periodSeconds": 1}
}

// replacing removes the old probe's action, as a probe may have only one.
func replacing(probe object, old *recording.Probe) object {
	if old != nil {
		key := map[string]string{"tcp": "tcpSocket", "http": "httpGet", "grpc": "grpc", "exec": "exec"}[old.Kind]
		if probe[key] == nil && key != "" {
			probe[key] = nil
		}
	}
	return probe
}
