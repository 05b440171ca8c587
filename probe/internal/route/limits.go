package route

import (
	"cmp"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"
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
