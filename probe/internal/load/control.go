package load

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// ForPods returns the load's first safe request, as it is to be sent straight to the pods, or nil if it has none.
// portScheme is what the Service says of the pods' port, or "".
func ForPods(config Config, portScheme string) *Config {
	index := slices.IndexFunc(config.Targets, ChangesNothing)
	if index < 0 {
		return nil
	}
	target := config.Targets[index]
	if !config.Direct {
		address, _ := url.Parse(target.URL) // ChangesNothing has parsed it
		if UsesTLS(address.Scheme) {
			removeCredentials(&target, address)
			target.Header.Set("X-Forwarded-Proto", "https") // as the proxy would, so that the pod does not only redirect
		}
		address.Scheme = schemeBehindProxy(address.Scheme, portScheme)
		// A pod's certificate is seldom for the public name. Nothing is sent to it that the load kept secret.
		target.URL, config.Protocol, config.Insecure, config.Cert, config.Key = address.String(), address.Scheme, true, nil, nil
	}
	config.Targets = []vegeta.Target{target}
	return &config
}

// removeCredentials keeps only what is known to be none, as any header or query value may be one.
func removeCredentials(target *vegeta.Target, address *url.URL) {
	kept := http.Header{}
	for name, values := range target.Header {
		if slices.Contains([]string{"Host", "Accept", "Accept-Encoding", "Accept-Language", "Content-Type"}, http.CanonicalHeaderKey(name)) {
			kept[name] = values
		}
	}
	if address.User, address.RawQuery, target.Header = nil, "", kept; ProtocolOf(address.Scheme) != &grpcProtocol {
		target.Body = nil // a health check's message only names a service
	}
}

// schemeBehindProxy assumes that the proxy ends TLS and HTTP/2, unless the port says otherwise.
func schemeBehindProxy(scheme, portScheme string) string {
	protocol := ProtocolOf(scheme)
	if protocol == &http1Protocol || protocol == &http2Protocol {
		if protocol = &http1Protocol; ProtocolOf(portScheme) == &http2Protocol {
			protocol = &http2Protocol
		}
	}
	return protocol.Schemes[max(0, slices.IndexFunc(protocol.Schemes, func(s string) bool { return UsesTLS(s) == UsesTLS(portScheme) }))]
}

// Connect makes a connection from a source port, or from any if that is 0, and closes it. Its results are those of Check.
func Connect(from uint16, to netip.AddrPort, timeout time.Duration) (string, bool) {
	dialer := net.Dialer{Timeout: timeout, KeepAlive: -1}
	if from != 0 {
		dialer.LocalAddr, dialer.Control = &net.TCPAddr{Port: int(from)}, sharePort
	}
	var r recording.Request
	if tcp, err := dialer.DialContext(context.Background(), "tcp", to.String()); err != nil {
		classify(&r, err)
	} else {
		_ = tcp.Close()
	}
	return r.Error, !r.Unsent
}
