package advice

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

func (a advisor) notReady(f *cause.Finding) Fix {
	if a.RoutesToUnreadyPods() {
		return a.stopPublishingUnready("readiness probe")
	}
	server, port := f.Pod.Server(), f.Pod.Spec.Port
	probe, kind := tcpProbe(port), "that connects to its port"
	if f.Variant == cause.WarmingUp {
		probe, kind = a.probeLikeLoad(port), "that makes a real request"
		if a.Protocol.IsGRPC() {
			kind = "that asks a gRPC health service, which answers SERVING only once calls work"
		}
	}
	old := cmp.Or(server.Readiness, &recording.Probe{})
	fix := textf("Give container %s a readiness probe %s.", server.Name, kind)
	switch get, _ := probe["httpGet"].(object); {
	case get != nil && old.Kind == "http" && old.Port == port && old.Path == get["path"]:
		fix, probe = textf("The readiness probe of container %s makes this very request, and passes too early.", server.Name), nil
	case server.Readiness != nil:
		fix = textf("Make the readiness probe of container %s one %s.", server.Name, kind)
	}
	if fix.touches = server.Name; f.Pod.NeverListened() {
		return textf("Make the new version listen on port %d, or point the Service's targetPort at the port that it uses.", port)
	}
	if port == 0 {
		return fix
	}
	if probe == nil {
		delay := wholeSeconds(sleepFor(f.Lag))
		fix.addf("Until it can tell, initialDelaySeconds: %d holds traffic back, unless only traffic warms the server up.", delay)
		if probe = (object{"initialDelaySeconds": delay}); server.Readiness == nil {
			probe = merge(probe, tcpProbe(port))
		}
		fix.change.rest = a.readinessPatch(server, probe)
		return fix
	}
	// A probe may have only one action, so the patch removes the old one.
	actions := map[string]string{"tcp": "tcpSocket", "http": "httpGet", "grpc": "grpc", "exec": "exec"}
	if action := actions[old.Kind]; action != "" && probe[action] == nil {
		probe[action] = nil
	}
	// A probe has 1 s by default, and one that never passes would stall the rollout.
	if slow := 2 * a.ByPhase[0].Latency.Quantile(0.99); slow > time.Second && f.Variant == cause.WarmingUp {
		probe["timeoutSeconds"] = wholeSeconds(slow)
	}
	fix.change.rest = a.readinessPatch(server, probe)
	return fix
}

func (a advisor) readinessPatch(container recording.ContainerSpec, probe object) object {
	probe["periodSeconds"] = 1
	return a.containerPatch(container, object{"readinessProbe": probe})
}

func tcpProbe(port int) object { return object{"tcpSocket": object{"port": port}} }

// probeLikeLoad returns a probe that sends the load's own request, or nil if the kubelet cannot send that request.
func (a advisor) probeLikeLoad(port int) object {
	// A proxy may change the path or the protocol, unless the same request worked when sent straight to a pod.
	worked := slices.ContainsFunc(a.Pods, func(pod *timeline.Pod) bool {
		good, _ := pod.Asked(timeline.Span{To: a.Length})
		return good > 0
	})
	if len(a.Load.Targets) == 0 || a.Proxied && (!worked || a.Protocol != "http" || len(a.Load.Targets) > 1) {
		return nil
	}
	target := a.Load.Targets[0]
	switch address, err := url.Parse(target.URL); {
	case err != nil:
	case a.Protocol == "grpc" && address.Path == recording.HealthCheck && !target.HasBody:
		return object{"grpc": object{"port": port}}
	case (a.Protocol == "http" || a.Protocol == "https") && target.Method == http.MethodGet && address.RawQuery == "":
		return object{"httpGet": object{"path": cmp.Or(address.Path, "/"), "port": port, "scheme": strings.ToUpper(a.Load.Protocol)}}
	}
	return nil
}
