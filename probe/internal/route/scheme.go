package route

import (
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/load"
)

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
