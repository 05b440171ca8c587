package clustertest

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// awaitRoutes returns when every node routes the namespace's Services to their ready pods. Load that
// starts sooner fails in its baseline. It reads the rules, as a failed connection would leave a NAT entry.
func (s fixture) awaitRoutes() {
	s.Helper()
	eventually(s.T, time.Minute, "kube-proxy to have the routes", func() bool {
		wanted, whole := s.wantedRules()
		for _, node := range []string{"node1", "node2"} {
			rules := must(s.T, "", lab, "on", node, "sh", "-c", "iptables-save -t nat && ip6tables-save -t nat")
			whole = whole && !slices.ContainsFunc(wanted, func(rule string) bool { return !strings.Contains(rules, rule) })
		}
		return whole
	})
}

// wantedRules returns a substring of each expected rule. whole is false while a ready pod has no endpoint yet.
func (s fixture) wantedRules() (rules []string, whole bool) {
	services, err := kube.CoreV1().Services(s.namespace).List(s.Context(), meta.ListOptions{})
	if err != nil {
		s.Fatal(err)
	}
	for _, service := range services.Items {
		if service.Spec.ClusterIP == core.ClusterIPNone || len(service.Spec.Selector) == 0 {
			continue
		}
		pods, addresses := s.readyPods(service), s.readyEndpoints(service)
		if len(addresses) < pods {
			return nil, false
		}
		for _, address := range addresses {
			rules = append(rules, "--to-destination "+address+"\n")
		}
		if port := service.Spec.Ports[0].NodePort; port != 0 && pods > 0 {
			rules = append(rules, fmt.Sprintf("--dport %d ", port))
		}
		for _, balancer := range service.Status.LoadBalancer.Ingress {
			rules = append(rules, "-d "+balancer.IP+"/32 ")
		}
	}
	return rules, true
}

func (s fixture) readyPods(service core.Service) (count int) {
	selector := meta.FormatLabelSelector(&meta.LabelSelector{MatchLabels: service.Spec.Selector})
	pods, err := kube.CoreV1().Pods(s.namespace).List(s.Context(), meta.ListOptions{LabelSelector: selector})
	if err != nil {
		s.Fatal(err)
	}
	for _, pod := range pods.Items {
		ready := func(c core.PodCondition) bool { return c.Type == core.PodReady && c.Status == core.ConditionTrue }
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready) {
			count++
		}
	}
	return count
}

func (s fixture) readyEndpoints(service core.Service) (addresses []string) {
	all, err := kube.DiscoveryV1().EndpointSlices(s.namespace).List(s.Context(),
		meta.ListOptions{LabelSelector: discovery.LabelServiceName + "=" + service.Name})
	if err != nil {
		s.Fatal(err)
	}
	for _, slice := range all.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) && len(slice.Ports) > 0 {
				addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
			}
		}
	}
	return addresses
}
