package route

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// findLimits notes the Services' settings that keep load from some pods, or off the users' path.
func (f *finder) findLimits() {
	add := func(holds bool, format string, args ...any) {
		if holds {
			f.Limits = append(f.Limits, fmt.Sprintf(format, args...))
		}
	}
	via := cmp.Or(f.Options.Via, "clusterip")
	for _, service := range f.Crossed() {
		spec := service.Spec
		// An ingress controller, and a client of a headless Service, choose among the pods themselves.
		if f.PicksPods || spec.ClusterIP == core.ClusterIPNone {
			continue
		}
		internal := service != f.Entry || via == "clusterip"
		add(spec.SessionAffinity == core.ServiceAffinityClientIP, "service/%s has ClientIP affinity, so load reaches one pod at a time.", service.Name)
		add(internal && spec.InternalTrafficPolicy != nil && *spec.InternalTrafficPolicy == core.ServiceInternalTrafficPolicyLocal,
			"service/%s has internalTrafficPolicy Local, so a client reaches only the pods on its own node: --agents spreads load over nodes.", service.Name)
		add(topology(service) != "", "service/%s has %s, so a client may reach only the pods near it: --agents spreads load over nodes.",
			service.Name, topology(service))
	}
	if f.Entry == nil {
		return
	}
	add(via == "nodeport" && !f.Outside,
		"From inside the cluster, a node port is routed as internal traffic, not as users' is: --from local takes their path.")
	add(via == "loadbalancer" && !f.Outside, "From inside the cluster, kube-proxy may bypass the load balancer: --from local crosses it.")
	add(via != "loadbalancer" && f.Entry.Spec.Type == core.ServiceTypeLoadBalancer,
		"Load skips the load balancer of service/%s, which users cross: --via loadbalancer --from local crosses it.", f.Entry.Name)
}

// topology names the setting that keeps a Service's traffic within a zone or a node, if it has one.
func topology(service *core.Service) string {
	for _, key := range []string{core.AnnotationTopologyMode, core.DeprecatedAnnotationTopologyAwareHints} {
		if strings.EqualFold(service.Annotations[key], "auto") {
			return "topology-aware routing"
		}
	}
	if distribution := service.Spec.TrafficDistribution; distribution != nil {
		return "trafficDistribution " + *distribution
	}
	return ""
}

// meshProxy matches the sidecars of Istio, Linkerd, Kuma, Consul and App Mesh. Other sidecars, such as a CI runner's, do not count.
var meshProxy = regexp.MustCompile(`^(istio-proxy|linkerd-proxy|kuma-sidecar|consul-dataplane|envoy(-sidecar)?)$`)

// OwnMeshProxies names the mesh sidecars of the pod that this process runs in, if that is in the client's namespace.
func OwnMeshProxies(ctx context.Context, client *cluster.Client) (names []string) {
	host, _ := os.Hostname() // with none, no pod is found
	pods, err := client.CoreV1().Pods(client.Namespace).List(ctx, meta.ListOptions{FieldSelector: "metadata.name=" + host})
	if err != nil || len(pods.Items) != 1 {
		return nil
	}
	for _, container := range workload.DescribePod(&pods.Items[0].Spec, intstr.IntOrString{}).Containers {
		if meshProxy.MatchString(container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

// SidecarLimit warns that load crosses sidecars, if there are any.
func SidecarLimit(whose string, sidecars []string) []string {
	if len(sidecars) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The sidecar %s was injected into %s pod. A mesh's proxy may retry a failed request, and so hide a drop "+
		"that a client outside the mesh would get: turn injection off for that pod.", strings.Join(sidecars, ", "), whose)}
}
