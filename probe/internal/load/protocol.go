package load

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Protocols is the table of protocols, with the default first. To add one, describe it in a new file and list it here.
var Protocols = []*Protocol{&http1Protocol, &fastCGIProtocol, &http2Protocol, &grpcProtocol, &webSocketProtocol}

// Protocol is all that rollprobe knows about one protocol. Only Schemes and newTransport are required.
type Protocol struct {
	// Schemes are its URL schemes. They are also values of --protocol, and names of Service ports.
	Schemes []string
	// Alias is one more such value and name, which leaves the use of TLS to the destination.
	Alias string
	// Variants are the words that, after its name in a port's name, mean a different protocol.
	Variants []string
	// Method, Path and Connections replace the defaults of the flags with those names.
	Method, Path, Connections string
	// FitsAnyURL lets --protocol choose it whatever the URL's scheme is.
	FitsAnyURL bool
	// NoteIfInferred tells the user when the Service's port chose it.
	NoteIfInferred bool
	// ImpliedBy reports whether the user gave an option that selects it.
	ImpliedBy func(*Config) bool
	// CheckOptions checks its own options against the chosen scheme, which may be another protocol's.
	CheckOptions func(c *Config, chosen string) error
	// Codes names its own status codes by number, for --expect-status. CheckCodes checks that flag against the targets.
	Codes      []string
	CheckCodes func(*Config) error

	// tlsScheme is the one of Schemes that uses TLS, on port 443. The other uses plainPort, or 80.
	tlsScheme, plainPort string
	// upgrades makes the plain scheme, as a name, stand for tlsScheme at a destination that is known to use TLS.
	upgrades bool
	// synonyms maps other URL schemes and appProtocol values to Schemes.
	synonyms map[string]string
	// isSafe reports whether a request has no effect on the server.
	isSafe       func(*url.URL, vegeta.Target) bool
	newTransport func(*Client, *origin, vegeta.Target) (transport, error)
}

// A transport sends one target's requests. A protocol can build its own on serialTransport or sessionTransport.
type transport interface {
	// send sends r and reports it once. It may block, and is called from many goroutines.
	send(r recording.Request, report func(recording.Request))
	// check sends one request that is not part of the load, on a connection that the caller closes.
	check(r *recording.Request, cn *conn, deadline time.Time)
	// close is called when no request is in flight any more.
	close()
}

func Schemes() (all []string) {
	for _, p := range Protocols {
		all = append(all, p.Schemes...)
	}
	return all
}

// ProtocolOf returns a scheme's protocol, or an empty one if the scheme is unknown.
func ProtocolOf(scheme string) *Protocol {
	for _, p := range Protocols {
		if slices.Contains(p.Schemes, scheme) {
			return p
		}
	}
	return &Protocol{}
}

// Canonical replaces a synonym with its scheme, and returns any other name unchanged.
func Canonical(name string) string {
	for _, p := range Protocols {
		name = cmp.Or(p.synonyms[name], name)
	}
	return name
}

// SchemeFor returns the scheme that a protocol's name means at a destination with or without TLS.
// certain says that tls is a fact and not a guess. An unknown name is returned unchanged.
func SchemeFor(name string, tls, certain bool) string {
	for _, p := range Protocols {
		if name != "" && name == p.Alias || p.upgrades && tls && certain && slices.Contains(p.Schemes, name) {
			return p.Schemes[max(0, slices.IndexFunc(p.Schemes, func(s string) bool { return UsesTLS(s) == tls }))]
		}
	}
	return Canonical(name)
}

func UsesTLS(scheme string) bool { return scheme != "" && scheme == ProtocolOf(scheme).tlsScheme }

// PortOf returns a URL's port, or the default port of its scheme.
func PortOf(address *url.URL) string {
	if UsesTLS(address.Scheme) {
		return cmp.Or(address.Port(), "443")
	}
	return cmp.Or(address.Port(), ProtocolOf(address.Scheme).plainPort, "80")
}

// ChangesNothing reports whether a request is safe to send straight to pods, in addition to the load.
func ChangesNothing(target vegeta.Target) bool {
	address, err := url.Parse(target.URL)
	if err != nil {
		return false
	}
	isSafe := ProtocolOf(address.Scheme).isSafe
	return isSafe != nil && isSafe(address, target)
}
