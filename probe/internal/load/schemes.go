package load

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// scheme is how one kind of URL is spoken. It has either prepare or carry.
type scheme struct {
	port string
	tls  bool
	// prepare is for a protocol with one request at a time on a connection.
	prepare protocol
	// carry is for a protocol that shares or holds its connections.
	carry func(*Client, *origin, vegeta.Target) (carrier, error)
}

var schemes map[string]scheme

// The table is filled here because carriers call back into the client, which reads it.
func init() {
	schemes = map[string]scheme{
		"http":    {port: "80", prepare: prepareHTTP},
		"https":   {port: "443", tls: true, prepare: prepareHTTP},
		"fastcgi": {port: "9000", prepare: prepareFastCGI},
		"h2c":     {port: "80", carry: carryHTTP2},
		"h2":      {port: "443", tls: true, carry: carryHTTP2},
		"grpc":    {port: "80", carry: carryGRPC},
		"grpcs":   {port: "443", tls: true, carry: carryGRPC},
		"ws":      {port: "80", carry: carryWebSocket},
		"wss":     {port: "443", tls: true, carry: carryWebSocket},
	}
}

// A carrier sends one target's requests over connections that it manages itself.
type carrier interface {
	// send carries out r and reports it once. It may block, and is called from many goroutines.
	send(r recording.Request, report func(recording.Request))
	// ask sends one request that is no part of the load, on a connection that the caller closes.
	ask(r *recording.Request, link *conn, deadline time.Time)
	// close is called when no request is in flight any more.
	close()
}

func schemeOf(address *url.URL) (scheme, error) {
	spoken, known := schemes[address.Scheme]
	if !known {
		return spoken, fmt.Errorf("cannot send %q requests: use %s", address.Scheme, strings.Join(slices.Sorted(maps.Keys(schemes)), ", "))
	}
	return spoken, nil
}

// UsesTLS reports whether a scheme is spoken over TLS.
func UsesTLS(name string) bool { return schemes[name].tls }

// PortOf returns a URL's port, or that of its scheme.
func PortOf(address *url.URL) string { return cmp.Or(address.Port(), schemes[address.Scheme].port) }

// Schemes lists the URL schemes that can be sent.
func Schemes() []string {
	return []string{"http", "https", "fastcgi", "h2", "h2c", "grpc", "grpcs", "ws", "wss"}
}

// ChangesNothing reports whether a request is safe to send straight to pods, beside the load.
func ChangesNothing(target vegeta.Target) bool {
	address, err := url.Parse(target.URL)
	switch {
	case err != nil:
		return false
	case address.Scheme == "grpc", address.Scheme == "grpcs":
		return address.Path == recording.HealthCheck || strings.Trim(address.Path, "/") == ""
	case address.Scheme == "ws", address.Scheme == "wss":
		return len(target.Body) == 0
	}
	return target.Method == http.MethodGet || target.Method == http.MethodHead
}
