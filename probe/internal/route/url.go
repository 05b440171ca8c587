package route

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	core "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var toURL = Kind{
	Flags: []options.Flag{{
		Name: "url", Usage: "send load to this `URL`", Field: func(o *options.Options) any { return &o.URL }, Marks: []string{options.Secret},
	}},
	find: (*finder).findURL,
}

// findURL recognises a URL whose host is the name or the cluster IP of a Service.
func (f *finder) findURL(context.Context) error {
	f.Hop = recording.UnknownRoute
	host := f.URL.Hostname()
	if f.wantedFamily != "" && net.ParseIP(host) != nil && InFamily(f.wantedFamily, host) == "" {
		return fmt.Errorf("the URL's address is not %s: drop --ip-family, or give a host name", f.wantedFamily)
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
				f.enterAt(service, candidate)
			}
		}
	}
	if f.ClusterNetwork && (f.wantedFamily == core.IPv6Protocol || netutils.IsIPv6String(host)) {
		f.Family = core.IPv6Protocol
	}
	return nil
}
