// Package route works out where load is to go, from the cluster's objects alone.
// It never tries an address: outside the cluster, a ClusterIP may be some other machine's.
package route

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Request is what the user said of the destination. Service, Ingress and URL may all be empty.
type Request struct {
	Service, Ingress string
	URL              *url.URL
	// Via is clusterip, nodeport or loadbalancer.
	Via      string
	IPFamily core.IPFamily
	// Host and Path choose among an Ingress's rules.
	Host, Path string
	// Outside is set when load is sent from outside the cluster's pods.
	Outside bool
}

// Route is a destination for load, and the way from it to the workload's pods.
type Route struct {
	// Scheme is empty when the cluster's objects do not tell.
	Scheme, Host, Path string
	// Address is what to dial. It is empty when a URL was given.
	Address string
	Kind    recording.Route
	Via     string
	// ClusterNetwork is set when the address is one that only the cluster's own network reaches.
	ClusterNetwork bool
	Headless       bool
	// LookupFamily, if set, is the only kind of address that a host name may give.
	LookupFamily core.IPFamily
	Notes        []string
	// Limits say where load can reach only some pods, or does not take the users' path.
	Limits []string

	// Entry is the Service that load is sent to, if it is sent to one.
	Entry *core.Service
	// Backend is the workload's own Service, if it has one, and TargetPort the pods' port behind it.
	Backend    *core.Service
	TargetPort intstr.IntOrString
	Family     core.IPFamily
	// Services are all those of the namespace.
	Services []core.Service
}

// OnTheWay lists the Services that load is known to cross.
func (r *Route) OnTheWay() []*core.Service {
	return slices.DeleteFunc(slices.Compact([]*core.Service{r.Entry, r.Backend}), func(service *core.Service) bool { return service == nil })
}

type finder struct {
	Request
	Route
	workload *workload.Workload
	// own are the Services that select the workload's pods.
	own []*core.Service
}

// Find resolves request for the pods of w.
func Find(ctx context.Context, w *workload.Workload, request Request) (*Route, error) {
	services, err := w.Client.CoreV1().Services(w.Client.Namespace).List(ctx, meta.ListOptions{})
	if err != nil {
		return nil, w.Client.Explain("list services", err)
	}
	f := &finder{Request: request, workload: w, Route: Route{Services: services.Items}}
	podLabels, err := f.podLabels(ctx)
	if err != nil {
		return nil, err
	}
	for i := range f.Services {
		if selects(&f.Services[i], podLabels, w.Kind.RevisionLabel) {
			f.own = append(f.own, &f.Services[i])
		}
	}
	// A StatefulSet's headless Service is for its peers, when it has an ordinary one too.
	slices.SortStableFunc(f.own, func(a, b *core.Service) int { return headlessLast(a) - headlessLast(b) })

	switch {
	case request.URL != nil:
		err = f.toURL()
	case request.Ingress != "":
		err = f.toIngress(ctx)
	default:
		err = f.toService(ctx)
	}
	if err != nil {
		return nil, err
	}
	f.chooseBackend()
	f.findLimits()
	if f.LookupFamily = request.IPFamily; f.Headless {
		f.LookupFamily = f.Family // that of the endpoints which are watched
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

// selects ignores the revision, which Argo Rollouts adds to selectors and templates do not have.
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

// toURL recognises a URL that spells out the address of a Service.
func (f *finder) toURL() error {
	f.Kind = recording.UnknownRoute
	host := f.URL.Hostname()
	if f.IPFamily != "" && net.ParseIP(host) != nil && InFamily(f.IPFamily, host) == "" {
		return fmt.Errorf("the URL's address is not %s: drop --ip-family, or give a host name", f.IPFamily)
	}
	port := load.PortOf(f.URL)
	for i := range f.Services {
		service := &f.Services[i]
		name := dnsName(service)
		byName := !f.Outside && slices.Contains(
			[]string{service.Name, service.Name + "." + service.Namespace, name, name + ".cluster.local"}, host)
		if !byName && !slices.Contains(service.Spec.ClusterIPs, host) {
			continue
		}
		for _, candidate := range service.Spec.Ports {
			if strconv.Itoa(int(candidate.Port)) == port {
				f.ClusterNetwork = true
				f.aimAt(service, candidate)
			}
		}
	}
	if f.ClusterNetwork && (f.IPFamily == core.IPv6Protocol || netutils.IsIPv6String(host)) {
		f.Family = core.IPv6Protocol
	}
	return nil
}

// aimAt notes that load enters at this port of service.
func (f *finder) aimAt(service *core.Service, port core.ServicePort) {
	f.Route.Via, f.Kind = "service/"+service.Name+":"+strconv.Itoa(int(port.Port)), recording.Proxied
	if f.Entry = service; slices.Contains(f.own, service) {
		f.Kind, f.Backend, f.TargetPort = recording.Direct, service, port.TargetPort
	} else if len(service.Spec.Selector) == 0 {
		f.Kind = recording.UnknownRoute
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
