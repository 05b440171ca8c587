package route

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var toIngress = Kind{
	Flags: []options.Flag{{
		Name: "ingress", Usage: "send load through the Ingress of this `name`", Field: func(o *options.Options) any { return &o.Ingress },
	}},
	Allow: func(r *cluster.Rules) { r.Allow("get", networking.GroupName, "ingresses") },
	find:  (*finder).findIngress,
}

type rule struct {
	host, path string
	backend    *networking.IngressServiceBackend
}

func (f *finder) findIngress(ctx context.Context) error {
	client := f.workload.Client
	name := f.Options.Ingress[strings.LastIndex(f.Options.Ingress, "/")+1:]
	ingress, err := client.NetworkingV1().Ingresses(client.Namespace).Get(ctx, name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("ingress/%s was not found in namespace %s: check the name and -n", name, client.Namespace)
	}
	if err != nil {
		return client.Explain("get ingresses.networking.k8s.io", err)
	}
	chosen, err := f.chooseRule(ingress)
	if err != nil {
		return err
	}
	var address string
	for _, published := range ingress.Status.LoadBalancer.Ingress {
		address = cmp.Or(address, InFamily(f.wantedFamily, published.IP), published.Hostname)
	}
	if address == "" && f.wantedFamily == "" && len(ingress.Status.LoadBalancer.Ingress) > 0 {
		address = ingress.Status.LoadBalancer.Ingress[0].IP
	}
	if address == "" {
		return fmt.Errorf("ingress/%s has no address in its status: wait for its controller, or pass --url and --host", name)
	}

	f.Hop, f.Via, f.Path = recording.Proxied, "ingress/"+name, chosen.path
	f.Scheme, f.Address, f.SureOfTLS, f.PicksPods = "http", hostPort(address, 80), true, true
	for _, tls := range ingress.Spec.TLS {
		if len(tls.Hosts) == 0 || slices.ContainsFunc(tls.Hosts, func(host string) bool { return covers(host, chosen.host) }) {
			f.Scheme, f.Address = "https", hostPort(address, 443)
		}
	}
	f.Host = cmp.Or(chosen.host, f.Address)
	if service := f.ownService(chosen); service != nil {
		port, err := choosePort(service, cmp.Or(chosen.backend.Port.Name, strconv.Itoa(int(chosen.backend.Port.Number))))
		if err != nil {
			return fmt.Errorf("ingress/%s names a port that service/%s does not have: correct the Ingress", name, service.Name)
		}
		f.Backend, f.TargetPort = service, port.TargetPort
	}
	return nil
}

func (f *finder) ownService(r rule) *core.Service {
	for _, service := range f.own {
		if r.backend != nil && service.Name == r.backend.Name {
			return service
		}
	}
	return nil
}

// covers reports whether an Ingress's host matches host. Its wildcard stands for one DNS label.
func covers(pattern, host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return pattern == host || pattern == "*."+parent
}

var regexpPath = regexp.MustCompile(`[*()\[\]$^|]`)

// chooseRule prefers the rules that lead to the workload, and of those takes the first.
func (f *finder) chooseRule(ingress *networking.Ingress) (rule, error) {
	var rules []rule
	for _, entry := range ingress.Spec.Rules {
		if entry.HTTP == nil || f.HostHeader != "" && entry.Host != "" && !covers(entry.Host, f.HostHeader) {
			continue
		}
		for _, path := range entry.HTTP.Paths {
			rules = append(rules, rule{cmp.Or(f.HostHeader, entry.Host), path.Path, path.Backend.Service})
		}
	}
	if fallback := ingress.Spec.DefaultBackend; fallback != nil {
		rules = append(rules, rule{f.HostHeader, "/", fallback.Service})
	}
	if len(rules) == 0 {
		return rule{}, fmt.Errorf("ingress/%s has no HTTP rule for this host: check --host", ingress.Name)
	}
	index := slices.IndexFunc(rules, func(r rule) bool { return f.ownService(r) != nil })
	if index < 0 && len(rules) > 1 && f.Options.Path == "" {
		return rule{}, fmt.Errorf("no rule of ingress/%s leads straight to %s: choose one with --host and --path",
			ingress.Name, f.workload)
	}
	chosen := rules[max(0, index)]
	switch {
	case strings.HasPrefix(chosen.host, "*"):
		return rule{}, fmt.Errorf("ingress/%s serves %s: pass --host with one such name", ingress.Name, chosen.host)
	case f.Options.Path == "" && regexpPath.MatchString(chosen.path):
		return rule{}, fmt.Errorf("ingress/%s has the pattern %s for a path: pass --path with one that fits", ingress.Name, chosen.path)
	}
	return chosen, nil
}
