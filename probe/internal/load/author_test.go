package load

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestAuthorOfAnError(t *testing.T) {
	t.Parallel()
	const nginxPage = "<html><body><center><h1>502 Bad Gateway</h1></center>\r\n<hr><center>nginx</center></body></html>"
	for name, test := range map[string]struct {
		good, bad, page, author string
		status                  int
		noBackend               bool
	}{
		"nginx's name alone":           {good: "Server: nginx\r\n", bad: "Server: nginx\r\n", page: "oops"},
		"a header that a proxy adds":   {good: "X-Request-Id: 1\r\n", bad: "X-Request-Id: 2\r\n", page: "sorry"},
		"a sidecar's page":             {bad: "X-Pod: web-1\r\n", page: nginxPage, author: "nginx"},
		"the pod header":               {bad: "X-Pod: web-1\r\n", author: recording.Application},
		"relayed by Envoy":             {bad: "x-envoy-upstream-service-time: 3\r\n", author: recording.Application},
		"the application's framework":  {good: "X-Powered-By: Express\r\n", bad: "X-Powered-By: Express\r\n", page: "Bad Gateway", status: 502, author: recording.Application},
		"another's framework":          {bad: "X-Powered-By: Express\r\n", page: "Bad Gateway", status: 502},
		"the application's server":     {good: "Server: gunicorn\r\n", bad: "Server: gunicorn\r\n", author: recording.Application},
		"Go's http.Error":              {page: "Bad Gateway\n", status: 502},
		"Envoy with no pod":            {page: "no healthy upstream", author: "envoy", noBackend: true},
		"a dependency with no pod":     {bad: "x-envoy-upstream-service-time: 3\r\n", page: "no healthy upstream", author: "envoy"},
		"an application quoting Envoy": {page: `{"error": "no healthy upstream"}`},
		"Linkerd":                      {bad: "l5d-proxy-error: service unavailable\r\n", author: "linkerd"},
		"AWS":                          {bad: "Server: awselb/2.0\r\n", page: "<center><h1>503 Service Temporarily Unavailable</h1>", author: "aws-elb"},
		"AWS's name alone":             {bad: "Server: awselb/2.0\r\n", page: "oops"},
		"too far into the body":        {page: strings.Repeat(" ", maxPageKept) + nginxPage},
	} {
		answers := make(chan string, 2)
		answers <- "HTTP/1.1 200 OK\r\n" + test.good + "\r\n"
		answers <- fmt.Sprintf("HTTP/1.1 %d No\r\n%s\r\n%s", map[bool]int{true: 503, false: test.status}[test.status == 0], test.bad, test.page)
		config := configFor("http://" + serveTCP(t, func(conn *net.TCPConn) { respondWith(<-answers)(conn) }))
		config.PodHeader = "X-Pod"
		client := newClient(t, config)
		if good := sendOne(client); good.Error != "" || good.Author != "" || good.Port != 0 {
			t.Errorf("%s: the good request is %+v", name, good)
		}
		if got := sendOne(client); !got.Dropped() || got.Author != test.author || (got.Detail == recording.NoBackend) != test.noBackend {
			t.Errorf("%s: got %+v, want the author %q", name, got, test.author)
		}
	}
}

// serveEveryProtocol returns the address of a server for HTTP/1.1 and h2c.
func serveEveryProtocol(t *testing.T, handle http.HandlerFunc) string {
	listener, server := listen(t), &http.Server{Handler: handle, Protocols: &http.Protocols{}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestEveryProtocolRecordsPortAndAuthor(t *testing.T) {
	t.Parallel()
	var from log[string]
	address := serveEveryProtocol(t, func(w http.ResponseWriter, r *http.Request) {
		if from.add(r.RemoteAddr); r.Method == http.MethodPost {
			w.Header().Set("Grpc-Status", "14")
			w.Header().Set("Grpc-Message", "no healthy upstream")
			return
		}
		http.Error(w, "no available server", http.StatusServiceUnavailable)
	})
	for i, test := range [][3]string{{"http", "GET", "traefik"}, {"h2c", "GET", "traefik"}, {"ws", "GET", "traefik"}, {"grpc", "POST", "envoy"}} {
		config := configFor(test[0] + "://" + address)
		config.Targets[0].Method = test[1]
		got := sendOne(newClient(t, config))
		if got.Author != test[2] || got.Detail != recording.NoBackend || from.all()[i] != fmt.Sprint("127.0.0.1:", got.Port) {
			t.Errorf("%s from %s: got %+v", test[0], from.all()[i], got)
		}
	}
}

func TestRefusalsAfterTheFirstHaveAPort(t *testing.T) {
	t.Parallel()
	closed := listen(t)
	_ = closed.Close()
	client := newClient(t, configFor("http://"+closed.Addr().String()))
	sendOne(client)
	if got := sendOne(client); got.Error != recording.Refused || (got.Port != 0) != (runtime.GOOS == "linux") {
		t.Errorf("got %+v", got)
	}
}

func TestSenderIsDescribedByTheLoadAlone(t *testing.T) {
	t.Parallel()
	address := serveTCP(t, respondWith("HTTP/1.1 200 OK\r\nServer: gunicorn\r\n\r\n"))
	config := configFor("http://" + address)
	config.Shard, config.Shards = 1, 2
	client := newClient(t, config)
	var facts log[recording.Fact]
	client.Facts = facts.add
	if client.Check(netip.MustParseAddrPort(address), true, time.Minute); len(facts.all()) > 0 {
		t.Errorf("a check gave %+v", facts.all())
	}
	for range 40 {
		sendOne(client)
	}
	var all recording.Sender
	for _, fact := range facts.all() {
		got := fact.Sender
		if got.Index != 1 || all.RoundTrip > 0 && got.RoundTrip > all.RoundTrip-all.RoundTrip/10 {
			t.Errorf("got %+v after %+v", got, all)
		}
		all = recording.Sender{Server: all.Server + got.Server, Address: all.Address + got.Address, RoundTrip: cmp.Or(got.RoundTrip, all.RoundTrip)}
	}
	if all.Server != "gunicorn" || all.Address != "127.0.0.1" || all.RoundTrip <= 0 {
		t.Errorf("got %+v", all)
	}
}
