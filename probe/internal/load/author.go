package load

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// proxyPages are the error pages that proxies write themselves. The first that fits counts.
var proxyPages = []struct {
	proxy string
	// The page is whole, or starts with start, or has part.
	whole, start, part string
	// server, if set, starts its Server header.
	server    string
	noBackend bool
}{
	{proxy: "nginx", part: "<hr><center>nginx"},
	{proxy: "nginx", part: "<hr><center>openresty"},
	{proxy: "nginx", part: "Faithfully yours, nginx"},
	// HAProxy gives its 503 page after refused connections too, so the page does not show that it had no server.
	{proxy: "haproxy", part: "</h1>\nNo server is available to handle this request."},
	{proxy: "haproxy", part: "</h1>\nThe server returned an invalid or incomplete response."},
	{proxy: "haproxy", part: "</h1>\nThe server didn't respond in time."},
	{proxy: "traefik", whole: "no available server\n", noBackend: true},
	{proxy: "envoy", whole: "no healthy upstream", noBackend: true},
	{proxy: "envoy", whole: "upstream request timeout"},
	{proxy: "envoy", start: "upstream connect error or disconnect/reset before headers"},
	{proxy: "httpd", part: "The proxy server received an invalid"},
	{proxy: "httpd", part: "The gateway did not receive a timely response"},
	{proxy: "httpd", part: "request due to maintenance downtime or capacity"},
	// The balancer also puts its name on an application's answer that has no Server header.
	{proxy: "aws-elb", server: "awselb", part: "<center><h1>50"},
	{proxy: "google", part: "The server encountered a temporary error and could not complete your request"},
	{proxy: "azure", part: "<hr><center>Microsoft-Azure-Application-Gateway"},
	{proxy: "cloudflare", part: "<hr><center>cloudflare"},
	{proxy: "cloudflare", server: "cloudflare", start: "error code: 5"},
	{proxy: "varnish", part: "<h3>Guru Meditation:</h3>"},
}

// applicationServers start the Server headers of servers that run applications, in lower case.
var applicationServers = []string{
	"gunicorn", "uvicorn", "hypercorn", "daphne", "waitress", "werkzeug", "tornadoserver", "python/", "basehttp/",
	"kestrel", "jetty", "apache-coyote", "webrick",
}

// authorship is what a response shows of who wrote it. Filling it for a good response allocates nothing.
type authorship struct {
	// The Server header is server[:serverSize].
	server     [64]byte
	serverSize uint8
	// framework is set by a header that frameworks write. Other headers prove nothing, as a proxy may add any to its own pages.
	framework bool
	// relayed is set when the response is known to come from behind a proxy, and linkerd when that proxy wrote it.
	relayed, linkerd bool
	page             *pageStart
}

func (a *authorship) noteAuthor(name, value []byte) {
	switch {
	case equalFold(name, "Server"):
		a.serverSize = uint8(copy(a.server[:], value))
	case equalFold(name, "X-Powered-By"), equalFold(name, "X-Runtime"), equalFold(name, "X-AspNet-Version"):
		a.framework = true
	case equalFold(name, "X-Envoy-Upstream-Service-Time"):
		a.relayed = true
	case equalFold(name, "L5d-Proxy-Error"):
		a.linkerd = true
	}
}

func (a *authorship) serverName() string { return truncate(string(a.server[:a.serverSize])) }

// pageStart keeps the start of an error's body, in which each of proxyPages shows.
type pageStart []byte

const maxPageKept = 1 << 10

func (p *pageStart) Write(more []byte) (int, error) {
	*p = append(*p, more[:min(len(more), maxPageKept-len(*p))]...)
	return len(more), nil
}

// keepPage returns where to copy the body, so that the start of an error page is kept as well.
func (a *response) keepPage(body io.Writer) io.Writer {
	if a.status < http.StatusBadRequest {
		return body
	}
	a.page = &pageStart{}
	return io.MultiWriter(body, a.page)
}

// withAuthor adds to a failure who wrote the response.
func (c *Client) withAuthor(f *failure, got *response) error {
	var noBackend bool
	if f.author, noBackend = got.author(c.firstGood.Load()); noBackend {
		f.detail = recording.NoBackend
	}
	return f
}

// author names who wrote an error, or returns "". good is the first good response, or nil.
func (a *response) author(good *authorship) (name string, noBackend bool) {
	var page []byte
	if a.page != nil {
		page = *a.page
	}
	server := strings.ToLower(a.serverName())
	passedThrough := a.pod != "" || a.relayed || good != nil && (a.framework && good.framework ||
		a.serverName() == good.serverName() && slices.ContainsFunc(applicationServers, func(s string) bool { return strings.HasPrefix(server, s) }))
	for _, known := range proxyPages {
		if strings.HasPrefix(server, known.server) && (known.whole != "" && string(page) == known.whole ||
			known.start != "" && bytes.HasPrefix(page, []byte(known.start)) || known.part != "" && bytes.Contains(page, []byte(known.part))) {
			// A page that came through a pod is about what that pod calls, not about the pods themselves.
			return known.proxy, known.noBackend && !passedThrough
		}
	}
	switch {
	case a.linkerd:
		return "linkerd", false
	case passedThrough:
		return recording.Application, false
	case (a.status == http.StatusBadGateway || a.status == http.StatusGatewayTimeout) && string(page) == http.StatusText(a.status) &&
		server == "" && !a.framework:
		// Traefik's page is only the status's name. Go's http.Error would add a newline.
		return "traefik", false
	}
	return "", false
}
