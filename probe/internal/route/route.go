// Package route works out where load is to go, from the cluster's objects alone.
// It never tries an address: outside the cluster, a ClusterIP may be some other machine's.
package route

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Kinds lists the ways to name a destination. With none of their flags, it is the workload's own Service.
var Kinds = []*Kind{&toService, &toIngress, &toURL}

type Kind struct {
	// Any one of Flags chooses it.
	Flags []options.Flag
	// Allow, if set, adds the permissions that it needs beyond listing Services.
	Allow func(*cluster.Rules)
	// find fills in the finder's Route.
	find func(*finder, context.Context) error
}

// Flags lists the flags of all kinds, and those that go with any.
func Flags() (flags []options.Flag) {
	for _, kind := range Kinds {
		flags = append(flags, kind.Flags...)
	}
	return append(flags, options.Flag{
		Name: "ip-family", Usage: "the `family` of the address to use: ipv4 or ipv6 (default: the Service's first)",
		Field: func(o *options.Options) any { return &o.IPFamily }, Choices: []string{"ipv4", "ipv6"},
	}, options.Flag{
		Name: "from", Usage: "the `place` to send from: local or cluster (default: local with --url or inside a pod)",
		Field: func(o *options.Options) any { return &o.From }, Choices: []string{"local", "cluster"},
	})
}

// Choose returns the kind that o's flags name, or nil if they name none.
func Choose(o options.Options) (chosen *Kind, err error) {
	var names []string
	for _, kind := range Kinds {
		if given := options.Given(o, kind.Flags...); given != nil {
			chosen, names = kind, append(names, given[0])
		}
	}
	return chosen, options.AtMostOne(names...)
}

type Request struct {
	// Kind is what Choose returned.
	Kind    *Kind
	Options options.Options
	// URL is that of --url or of the first of --targets, and HostHeader the requests' Host header, if they have one.
	URL        *url.URL
	HostHeader string
	// Outside is set when load is sent from outside the cluster's pods.
	Outside bool
}

// Route is a destination for load, and the path from it to the workload's pods.
type Route struct {
	// Scheme is empty when the cluster's objects do not tell.
	Scheme, Host, Path string
	// Address is what to dial. It is empty when a URL was given.
	Address string
	// SureOfTLS is set when the objects say for certain whether there is TLS. A port's name is only a hint.
	SureOfTLS bool
	// Hop says whether connections end at a pod or at a proxy, and Via names the object that load is sent to.
	Hop recording.Route
	Via string
	// PicksPods is set when a proxy chooses among the pods itself, so that the Service's traffic policies do not apply.
	PicksPods bool
	// ClusterNetwork is set when the address is one that only the cluster's own network reaches.
	ClusterNetwork bool
	Headless       bool
	// LookupFamily, if set, is the only kind of address that a host name may give.
	LookupFamily core.IPFamily
	Notes        []string
	// Limits say where load can reach only some pods, or does not take the users' path.
	Limits []string

	// Entry is the Service that load is sent to, or nil.
	Entry *core.Service
	// Backend is the workload's own Service, if it has one, and TargetPort the pods' port behind it.
	Backend    *core.Service
	TargetPort intstr.IntOrString
	Family     core.IPFamily
	// Services are all those of the namespace.
	Services []core.Service
}

func (r *Route) Crossed() []*core.Service {
	return slices.DeleteFunc(slices.Compact([]*core.Service{r.Entry, r.Backend}), func(service *core.Service) bool { return service == nil })
}

type finder struct {
	Request
	Route
	workload *workload.Workload
	// wantedFamily is that of --ip-family.
	wantedFamily core.IPFamily
	// own are the Services that select the workload's pods.
	own []*core.Service
}

func Find(ctx context.Context, w *workload.Workload, request Request) (*Route, error) {
	services, err := w.Client.CoreV1().Services(w.Client.Namespace).List(ctx, meta.ListOptions{})
	if err != nil {
		return nil, w.Client.Explain("list services", err)
	}
	f := &finder{Request: request, workload: w, Route: Route{Services: services.Items}}
	f.wantedFamily = map[string]core.IPFamily{"ipv4": core.IPv4Protocol, "ipv6": core.IPv6Protocol}[request.Options.IPFamily]
	podLabels, err := f.podLabels(ctx)
	if err != nil {
		return nil, err
	}
	for i := range f.Services {
		if selects(&f.Services[i], podLabels, w.Kind.RevisionLabel) {
			f.own = append(f.own, &f.Services[i])
		}
	}
	// Prefer an ordinary Service: a headless one beside it is for a StatefulSet's peers.
	slices.SortStableFunc(f.own, func(a, b *core.Service) int { return headlessLast(a) - headlessLast(b) })

	kind := cmp.Or(request.Kind, &toService)
	if request.URL != nil {
		kind = &toURL
	}
	if err := kind.find(f, ctx); err != nil {
		return nil, err
	}
	f.chooseBackend()
	f.findLimits()
	if f.LookupFamily = f.wantedFamily; f.Headless {
		f.LookupFamily = f.Family // only the endpoints of this family are watched
	}
	return &f.Route, nil
}

func (f *finder) podLabels(ctx context.Context) (map[string]string, error) {
	if fromTemplate := workload.Template(f.workload.Object).Labels; len(fromTemplate) > 0 {
		return fromTemplate, nil
	}
	pod, err := f.anyPod(ctx)
	if err != nil {
		return nil, err
	}
	return pod.Labels, nil
}

// selects reports whether service selects pods with these labels. It ignores the revision label, which Argo Rollouts
// adds to a Service's selector but not to the pod template.
func selects(service *core.Service, podLabels labels.Set, revisionLabel string) bool {
	for key, value := range service.Spec.Selector {
		if key != revisionLabel && (!podLabels.Has(key) || podLabels[key] != value) {
			return false
		}
	}
	_, byRevision := service.Spec.Selector[revisionLabel]
	return len(service.Spec.Selector) > 1 || len(service.Spec.Selector) == 1 &&
		(!byRevision || podLabels[revisionLabel] == service.Spec.Selector[revisionLabel])
}

func headlessLast(service *core.Service) int {
	if service.Spec.ClusterIP == core.ClusterIPNone {
		return 1
	}
	return 0
}

func (f *finder) enterAt(service *core.Service, port core.ServicePort) {
	f.Via, f.Hop = "service/"+service.Name+":"+strconv.Itoa(int(port.Port)), recording.Proxied
	if f.Entry = service; slices.Contains(f.own, service) {
		f.Hop, f.Backend, f.TargetPort = recording.Direct, service, port.TargetPort
	} else if len(service.Spec.Selector) == 0 {
		f.Hop = recording.UnknownRoute
	}
}

// chooseBackend picks the Service to watch when load enters somewhere in front of it.
func (f *finder) chooseBackend() {
	if f.Backend == nil && len(f.own) > 0 {
		f.Backend = f.own[0]
		if ports := tcpPorts(f.Backend); len(ports) > 0 {
			f.TargetPort = ports[0].TargetPort
		}
		if len(tcpPorts(f.Backend)) > 1 || len(f.own) > 1 && headlessLast(f.own[1]) == 0 {
			f.Notes = append(f.Notes, "Traffic is taken to reach the pods through service/"+f.Backend.Name+
				" on their port "+f.TargetPort.String()+", the first of several.")
		}
	}
	if f.Backend == nil {
		f.Notes = append(f.Notes, "No Service selects these pods, so their readiness stands in for their endpoints.")
		if containers := workload.Template(f.workload.Object).Spec.Containers; len(containers) > 0 && len(containers[0].Ports) > 0 {
			f.TargetPort = intstr.FromInt32(containers[0].Ports[0].ContainerPort)
		}
	} else if families := f.Backend.Spec.IPFamilies; len(families) > 0 && !slices.Contains(families, f.Family) {
		f.Family = families[0]
	}
	if f.Backend != nil && f.Backend.Spec.PublishNotReadyAddresses {
		f.Notes = append(f.Notes, "service/"+f.Backend.Name+" has publishNotReadyAddresses, so it also routes to pods that are starting or stopping.")
	}
	f.Family = cmp.Or(f.Family, core.IPv4Protocol)
}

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

func SidecarLimit(whose string, sidecars []string) []string {
	if len(sidecars) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The sidecar %s was injected into %s pod. A mesh's proxy may retry a failed request, and so hide a drop "+
		"that a client outside the mesh would get: turn injection off for that pod.", strings.Join(sidecars, ", "), whose)}
}
