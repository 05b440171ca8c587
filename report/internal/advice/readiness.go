package advice

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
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
	fix := textf("Give container %s a readiness probe %s.", server.Name, kind)
	if server.Readiness != nil {
		fix = textf("Make the readiness probe of container %s one %s.", server.Name, kind)
	}
	if probe == nil || port == 0 {
		return fix
	}
	// A probe may have only one action, so the patch removes the old one.
	actions := map[string]string{"tcp": "tcpSocket", "http": "httpGet", "grpc": "grpc", "exec": "exec"}
	if old := actions[cmp.Or(server.Readiness, &recording.Probe{}).Kind]; old != "" && probe[old] == nil {
		probe[old] = nil
	}
	fix.Patch = readinessPatch(server, probe)
	return fix
}

func readinessPatch(container recording.ContainerSpec, probe object) object {
	probe["periodSeconds"] = 1
	return podPatch(addContainer(object{}, container, object{"readinessProbe": probe}))
}

func tcpProbe(port int) object { return object{"tcpSocket": object{"port": port}} }

// probeLikeLoad returns a probe that sends the load's own request, or nil if the kubelet cannot send that request.
func (a advisor) probeLikeLoad(port int) object {
	if a.Proxied || len(a.Load.Targets) == 0 {
		return nil
	}
	target := a.Load.Targets[0]
	switch address, err := url.Parse(target.URL); {
	case err != nil:
	case a.Protocol == "grpc" && address.Path == recording.HealthCheck && !target.HasBody:
		return object{"grpc": object{"port": port}}
	case (a.Protocol == "http" || a.Protocol == "https") && target.Method == http.MethodGet && address.RawQuery == "":
		return object{"httpGet": object{"path": address.Path, "port": port, "scheme": strings.ToUpper(a.Load.Protocol)}}
	}
	return nil
}
