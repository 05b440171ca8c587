package route

import "net/netip"

// BackendPort returns the cluster IP and port by which the workload's own Service leads to TargetPort, and the scheme
// that the port names. The address is not valid if there is no such Service, or it is headless.
func (r *Route) BackendPort() (address netip.AddrPort, scheme string) {
	if r.Backend == nil {
		return address, ""
	}
	for _, port := range tcpPorts(r.Backend) {
		if port.TargetPort == r.TargetPort {
			address, _ = netip.ParseAddrPort(hostPort(InFamily(r.Family, r.Backend.Spec.ClusterIPs...), port.Port))
			return address, schemeOf(port)
		}
	}
	return address, ""
}

// IsMeshProxy reports whether a container of this name is a service mesh's sidecar.
func IsMeshProxy(container string) bool { return meshProxy.MatchString(container) }
