package cause

import (
	"fmt"
	"net/http"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// sidecarOrder: one container stopped, or started, out of step with one that depends on it.
var sidecarOrder = cause{
	name: "sidecar-order",
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		_, found := in.containerOutOfStep(d, s)
		return found
	},
	advise: func(in *inquiry, f *Finding) {
		stopping := filter(f.Drops, func(d *Drop) bool { return d.Pods[0].Deleted.From <= d.End })
		if 2*len(stopping) >= len(f.Drops) {
			in.adviseStopOrder(f, stopping)
			return
		}
		first := filter(f.Drops, func(d *Drop) bool { return d.Pods[0].Deleted.From > d.End })[0]
		late, _ := in.containerOutOfStep(first, in.suspects[first.Pods[0]])
		f.Evidence = fmt.Sprintf("Container %s answered %s while %s, which it depends on, had not begun to accept.",
			first.Pods[0].Server().Name, errorsOf(f.Drops), late.Name)
		f.Fix = fmt.Sprintf("Give %s a readiness probe of its own, so that the pod waits for both.", late.Name)
		f.Patch = containerPatch(late, object{"readinessProbe": tcpProbe(late.Ports[0])})
	},
}

// containerOutOfStep finds a container that was down while the serving one still answered.
func (in *inquiry) containerOutOfStep(d *Drop, s *suspect) (culprit recording.ContainerSpec, best strength) {
	if len(s.Spec.Containers) < 2 || statusOf(d.Drop) < http.StatusInternalServerError || !d.is(badAnswer) {
		return culprit, ruledOut
	}
	server := s.Server()
	for _, other := range s.Spec.Containers {
		if other.Name == server.Name {
			continue
		}
		if found := in.wasDown(d, s, other); found > best {
			culprit, best = other, found
		}
	}
	return culprit, best
}

func (in *inquiry) wasDown(d *Drop, s *suspect, other recording.ContainerSpec) strength {
	during := timeline.Span{From: d.Start, To: d.End}.Widen(in.Slack + closeDelay)
	watched := len(other.Ports) > 0 && s.EverOpen(other.Ports[0])
	closed := watched && s.Port(other.Ports[0], during) != timeline.Open
	// A server that gives a gateway error has lost what is behind it. Any other error may be its own.
	gateway := statusOf(d.Drop) == http.StatusBadGateway || statusOf(d.Drop) == http.StatusGatewayTimeout

	if d.End < s.Deleted.From {
		if s.New && closed && in.mayReach(d, s) && in.asked(d, s) != ruledOut && s.Port(s.Spec.Port, during)&timeline.Open != 0 {
			return strong
		}
		return ruledOut
	}
	signal := s.SignalOf(other).From
	beforeServer := d.End < s.Signalled.From
	if other.Sidecar || !in.answeredWhileStopping(d, s, signal) || watched && !closed || !gateway && !beforeServer {
		return ruledOut
	}
	if in.proxied() && !beforeServer && s.Port(s.Spec.Port, in.attempt(d)) != timeline.Open {
		return ruledOut // the error may as well be that of the proxy in front
	}
	if found := in.asked(d, s); found != possible || !closed && !beforeServer {
		return found
	}
	return plausible
}

func (in *inquiry) adviseStopOrder(f *Finding, drops []*Drop) {
	pod := drops[0].Pods[0]
	server := pod.Server()
	early, _ := in.containerOutOfStep(drops[0], in.suspects[pod])
	when := "at once"
	if sleep := early.Sleep(); sleep > 0 {
		when = "after " + words.Duration(sleep)
	}
	f.Evidence = fmt.Sprintf("Container %s got its stop signal %s, while %s went on taking requests and answered %s, "+
		"up to %s after deletion.", early.Name, when, server.Name, errorsOf(drops), words.Duration(latest(drops, sinceDeletion)))

	serverSleep := max(server.Sleep(), sleepFor(time.Second))
	sleep := serverSleep + max(2*time.Second, 2*in.Total.Latency.Quantile(0.99))
	f.Fix = fmt.Sprintf("Make %s outlive %s: give it a preStop sleep of %d s, against %d s for %s, or make it a native "+
		"sidecar (an init container with restartPolicy Always), which is stopped last.",
		early.Name, server.Name, wholeSeconds(sleep), wholeSeconds(serverSleep), server.Name)
	sleeps := map[string]time.Duration{early.Name: sleep}
	if server.Sleep() < serverSleep && pod.SignalKnown() {
		sleeps[server.Name] = serverSleep
	}
	f.Sleeps = sleeps
	f.Patch, _ = in.sleepPatch(pod, sleeps)
}
