package route

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var toService = Kind{
	Flags: []options.Flag{{
		Name: "service", Usage: "send load to this Service, as `NAME[:PORT]` (default: the one that selects the pods)",
		Field: func(o *options.Options) any { return &o.Service },
	}, {
		Name: "via", Usage: "the Service's `address` to use: clusterip, nodeport or loadbalancer (default clusterip)",
		Field: func(o *options.Options) any { return &o.Via }, Choices: []string{"clusterip", "nodeport", "loadbalancer"},
	}},
	find: (*finder).findService,
}

func (f *finder) findService(ctx context.Context) error {
	reference := f.Options.Service
	for _, prefix := range []string{"svc/", "service/", "services/"} {
		reference = strings.TrimPrefix(reference, prefix)
	}
	name, portName, _ := strings.Cut(reference, ":")
	service, err := f.chooseService(name)
	if err != nil {
		return err
	}
	port, err := choosePort(service, portName)
	if err != nil {
		return err
	}
	f.enterAt(service, port)
	f.Scheme = schemeOf(port)
	f.Host = dnsName(service)
	if port.Port != 80 && port.Port != 443 {
		f.Host = hostPort(f.Host, port.Port)
	}
	if len(service.Spec.IPFamilies) > 0 {
		f.Family = cmp.Or(f.wantedFamily, service.Spec.IPFamilies[0])
		if !slices.Contains(service.Spec.IPFamilies, f.Family) {
			return fmt.Errorf("service/%s has no %s address: drop --ip-family, or make it dual-stack", service.Name, f.Family)
		}
	}

	switch f.Options.Via {
	case "nodeport":
		return f.toNodePort(ctx, service, port)
	case "loadbalancer":
		return f.toLoadBalancer(service, port)
	}
	return f.toClusterIP(ctx, service, port)
}

func (f *finder) chooseService(name string) (*core.Service, error) {
	var all, choices []string
	for i, service := range f.Services {
		if service.Name == name {
			return &f.Services[i], nil
		}
		all = append(all, service.Name)
	}
	for _, service := range f.own {
		if headlessLast(service) == headlessLast(f.own[0]) {
			choices = append(choices, service.Name)
		}
	}
	namespace := f.workload.Client.Namespace
	switch {
	case name != "" && len(all) == 0:
		return nil, fmt.Errorf("service/%s was not found, and namespace %s has no other: check -n, or pass --url", name, namespace)
	case name != "":
		return nil, fmt.Errorf("service/%s was not found in namespace %s: choose from %s", name, namespace, strings.Join(all, ", "))
	case len(choices) == 0:
		return nil, fmt.Errorf("no Service selects the pods of %s: pass --service or --url", f.workload)
	case len(choices) > 1:
		return nil, fmt.Errorf("several Services select the pods of %s: pass --service with one of %s",
			f.workload, strings.Join(choices, ", "))
	}
	return f.own[0], nil
}

func tcpPorts(service *core.Service) []core.ServicePort {
	return slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(port core.ServicePort) bool {
		return cmp.Or(port.Protocol, core.ProtocolTCP) != core.ProtocolTCP
	})
}

func choosePort(service *core.Service, name string) (core.ServicePort, error) {
	ports := tcpPorts(service)
	var choices []string
	for _, port := range ports {
		if name == "" && len(ports) == 1 || name != "" && (name == port.Name || name == strconv.Itoa(int(port.Port))) {
			return port, nil
		}
		choice := hostPort(service.Name, port.Port)
		if port.Name != "" {
			choice += " (" + port.Name + ")"
		}
		choices = append(choices, choice)
	}
	problem := "has no TCP port " + name
	switch {
	case len(ports) == 0:
		return core.ServicePort{}, fmt.Errorf("service/%s has no TCP port: pass another --service, or --url", service.Name)
	case name == "":
		problem = "has several ports"
	}
	return core.ServicePort{}, fmt.Errorf("service/%s %s: pass --service with one of %s",
		service.Name, problem, strings.Join(choices, ", "))
}

func dnsName(service *core.Service) string { return service.Name + "." + service.Namespace + ".svc" }

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// InFamily returns the first of addresses that is of family, or "".
func InFamily(family core.IPFamily, addresses ...string) string {
	for _, address := range addresses {
		if address != "" && netutils.IsIPv6String(address) == (family == core.IPv6Protocol) {
			return address
		}
	}
	return ""
}

func (f *finder) toClusterIP(ctx context.Context, service *core.Service, port core.ServicePort) error {
	f.ClusterNetwork = true
	switch {
	case service.Spec.Type == core.ServiceTypeExternalName:
		return fmt.Errorf("service/%s is only a name for %s: pass that as --url", service.Name, service.Spec.ExternalName)
	case service.Spec.ClusterIP != core.ClusterIPNone:
		f.Address = hostPort(InFamily(f.Family, service.Spec.ClusterIPs...), port.Port)
		return nil
	}
	// Nothing translates a headless Service's port: clients dial the pods' own.
	number := port.TargetPort.IntVal
	if number == 0 {
		pod, err := f.anyPod(ctx)
		if err != nil {
			return err
		}
		for _, container := range pod.Spec.Containers {
			for _, declared := range container.Ports {
				if declared.Name == port.TargetPort.StrVal {
					number = declared.ContainerPort
				}
			}
		}
	}
	f.Address, f.Headless = hostPort(dnsName(service), cmp.Or(number, port.Port)), f.Hop == recording.Direct
	return nil
}

func (f *finder) toNodePort(ctx context.Context, service *core.Service, port core.ServicePort) error {
	if port.NodePort == 0 {
		return fmt.Errorf("service/%s has no node port: make its type NodePort, or drop --via", service.Name)
	}
	pod, err := f.anyPod(ctx)
	if err != nil {
		return err
	}
	var addresses []string
	// Reading nodes takes a cluster-wide permission. Without it, the pod tells its node's address.
	if node, err := f.workload.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, meta.GetOptions{}); err == nil && f.Outside {
		for _, address := range node.Status.Addresses {
			if address.Type == core.NodeExternalIP {
				addresses = append(addresses, address.Address)
			}
		}
	}
	for _, address := range pod.Status.HostIPs {
		addresses = append(addresses, address.IP)
	}
	host := InFamily(f.Family, append(addresses, pod.Status.HostIP)...)
	if host == "" {
		return fmt.Errorf("node %s has no %s address: pass --url", pod.Spec.NodeName, f.Family)
	}
	f.Address = hostPort(host, port.NodePort)
	if service.Spec.ExternalTrafficPolicy == core.ServiceExternalTrafficPolicyLocal {
		f.Limits = append(f.Limits, "With externalTrafficPolicy Local, the node port on "+pod.Spec.NodeName+
			" reaches only that node's pods, and works only while it has a ready one.")
	}
	return nil
}

func (f *finder) toLoadBalancer(service *core.Service, port core.ServicePort) error {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if host := cmp.Or(InFamily(f.Family, ingress.IP), ingress.Hostname); host != "" {
			f.Address = hostPort(host, port.Port)
			if f.Hop == recording.Direct {
				f.Hop = recording.UnknownRoute
			}
			return nil
		}
	}
	return fmt.Errorf("service/%s has no load balancer address: wait for one, or drop --via", service.Name)
}

func (f *finder) anyPod(ctx context.Context) (*core.Pod, error) {
	client := f.workload.Client
	pods, err := client.CoreV1().Pods(client.Namespace).List(ctx, meta.ListOptions{LabelSelector: f.workload.Selector.String()})
	if err != nil {
		return nil, client.Explain("list pods", err)
	}
	for i, pod := range pods.Items {
		if f.workload.Owns(&pod) && pod.Status.Phase == core.PodRunning && pod.DeletionTimestamp == nil {
			return &pods.Items[i], nil
		}
	}
	return nil, fmt.Errorf("%s has no running pod: wait until it has", f.workload)
}

// schemeOf reads appProtocol or, as service meshes do, the start of the port's name. It returns "" if neither tells.
func schemeOf(port core.ServicePort) string {
	parts := strings.Split(port.Name, "-")
	word := parts[0]
	if port.AppProtocol != nil {
		word = strings.ToLower(*port.AppProtocol)
	} else if len(parts) > 1 && slices.Contains(load.ProtocolOf(word).Variants, parts[1]) {
		word = "" // such as grpc-web, which runs over plain HTTP
	}
	tls := port.Port == 443 || slices.Contains(parts, "tls") || slices.Contains(parts, "https")
	if scheme := load.SchemeFor(word, tls, true); slices.Contains(load.Schemes(), scheme) {
		return scheme
	}
	if port.Port == 443 {
		return "https"
	}
	return ""
}
