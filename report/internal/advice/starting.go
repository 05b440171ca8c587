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

// keepCapacity advises a rollout that keeps every replica available.
func (a advisor) keepCapacity(f *cause.Finding) Fix {
	purpose := "so that an old pod stops only once a new one is ready"
	if f.Cause == "overload" {
		purpose = "so that the rollout never has fewer pods than the load needs"
	}
	status, kind := a.After, a.Workload.DescribeKind()
	limits := object{"maxUnavailable": 0}
	if surge := strings.TrimSuffix(status.MaxSurge, "%"); surge == "" || surge == "0" {
		limits["maxSurge"] = 1
	}
	fix := textf("Roll with maxUnavailable 0 and a maxSurge of 1 or more, %s.", purpose)
	switch {
	case kind.NoSurge:
		fix = textf("A %s stops a pod before it starts its successor, so it needs a spare one: run %d replicas.", a.Workload.Kind, status.Desired+1)
		fix.Patch = object{"spec": object{"replicas": status.Desired + 1}}
	case strings.TrimSuffix(status.MaxUnavailable, "%") == "0":
		fix = textf("maxUnavailable is already 0, so pods left the Service for another reason: look for failing readiness " +
			"probes and evictions, and for a Service selector that the new pods do not match.")
	case kind.Type != "":
		strategy := object{"type": kind.Type, kind.Limits: limits}
		if kind.Excludes != "" {
			strategy[kind.Excludes] = nil
		}
		fix.Patch = object{"spec": object{kind.Strategy: strategy}}
	// Where the field itself chooses the strategy, adding it beside another would be invalid, so it must be the one in use.
	case kind.Limits != "" && strings.EqualFold(kind.Limits, status.Strategy):
		fix.Patch = object{"spec": object{kind.Strategy: object{kind.Limits: limits}}}
	}
	return fix
}
