package route

import (
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
)

// portWords gives the scheme that a word means, and the one that it means on a port that has TLS.
var portWords = map[string][2]string{
	"http": {"http", "http"}, "https": {"https", "https"}, "fastcgi": {"fastcgi", "fastcgi"}, "fcgi": {"fastcgi", "fastcgi"},
	"h2c": {"h2c", "h2c"}, "kubernetes.io/h2c": {"h2c", "h2c"}, "http2": {"h2c", "h2"}, "h2": {"h2", "h2"},
	"grpc": {"grpc", "grpcs"}, "grpcs": {"grpcs", "grpcs"},
	"ws": {"ws", "wss"}, "websocket": {"ws", "wss"}, "kubernetes.io/ws": {"ws", "ws"},
	"wss": {"wss", "wss"}, "kubernetes.io/wss": {"wss", "wss"},
	"": {"", "https"},
}

// schemeOf reads appProtocol or, as meshes do, the start of the port's name.
func schemeOf(port core.ServicePort) string {
	parts := strings.Split(port.Name, "-")
	word := parts[0]
	if port.AppProtocol != nil {
		word = strings.ToLower(*port.AppProtocol)
	} else if len(parts) > 1 && word == "grpc" && parts[1] == "web" {
		word = "" // gRPC-Web is another protocol, over plain HTTP
	}
	schemes, known := portWords[word]
	if !known {
		schemes = portWords[""]
	}
	if port.Port == 443 || schemes[0] != "" && (slices.Contains(parts, "tls") || slices.Contains(parts, "https")) {
		return schemes[1]
	}
	return schemes[0]
}
