package load

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestRedirectsAndProxyVariablesAreNotFollowed(t *testing.T) {
	var strays atomic.Int32
	elsewhere := serveHTTP(t, func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	t.Setenv("HTTP_PROXY", elsewhere)
	t.Setenv("NO_PROXY", "")
	// Go never uses a proxy for a loopback name, so the URL has another.
	config := configFor("http://web.test/")
	config.Address = serveTCP(t, respondWith("HTTP/1.1 302 Found\r\nLocation: "+elsewhere+"\r\n\r\n"))
	if got := sendOne(newClient(t, config)); got.Status != http.StatusFound || got.Error != "" || strays.Load() != 0 {
		t.Errorf("got %+v and %d requests elsewhere, want a good 302 and none", got, strays.Load())
	}
}

func TestCutKeepAliveRequestIsCountedWhereVegetaHidesIt(t *testing.T) {
	t.Parallel()
	var cuts atomic.Int32
	url := "http://" + serveTCP(t, func(conn *net.TCPConn) {
		if respondWith(okResponse)(conn); readRequest(conn) {
			cuts.Add(1)
		}
	})
	config := configFor(url)
	config.Lanes = reuseLane
	client, dropped := newClient(t, config), 0
	for range 20 {
		if got := sendOne(client); got.Dropped() {
			if dropped++; got.Error != recording.EOF || !got.Reused {
				t.Errorf("got %+v, want eof on a reused connection", got)
			}
		}
	}
	if cut := int(cuts.Swap(0)); dropped != cut || cut == 0 {
		t.Errorf("got %d drops, want the %d that the server cut, and some", dropped, cut)
	}

	attacker := vegeta.NewAttacker(vegeta.Workers(1), vegeta.MaxWorkers(1), vegeta.Proxy(nil))
	results := 0
	for result := range attacker.Attack(vegeta.NewStaticTargeter(config.Targets...), vegeta.Rate{Freq: 200, Per: time.Second}, 20*time.Second, "") {
		if result.Error != "" {
			t.Errorf("vegeta now reports the cut (%s): its attacker may be fit for use", result.Error)
		}
		if results++; results == 20 {
			attacker.Stop()
		}
	}
	if cuts.Load() == 0 {
		t.Error("the server cut none of vegeta's requests")
	}
}

func TestConnectionClosedWhileIdleIsNoDrop(t *testing.T) {
	t.Parallel()
	for name, goodbye := range map[string]func(*net.TCPConn){
		"close": func(*net.TCPConn) {},
		"reset": func(conn *net.TCPConn) { _ = conn.SetLinger(0) },
		"408":   func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "HTTP/1.1 408 Timeout\r\n\r\n") },
	} {
		idle, closed := make(chan bool), make(chan bool)
		config := configFor("http://" + serveTCP(t, func(conn *net.TCPConn) {
			respondWith(okResponse)(conn)
			<-idle
			goodbye(conn)
			_ = conn.Close()
			closed <- true
		}))
		config.Lanes, config.Rate = reuseLane, 1
		client := newClient(t, config)
		for range 6 {
			if got := sendOne(client); got.Error != "" || got.Reused {
				t.Fatalf("%s: got %+v, want a good request on a new connection", name, got)
			}
			idle <- true
			<-closed
		}
	}
}

func TestRequestArrivesAsGiven(t *testing.T) {
	t.Parallel()
	type seen struct {
		Method, URI, Host, User, Password, Agent string
		Tags                                     []string
		Body                                     int
	}
	for _, size := range []int{0, 5, 1 << 20} {
		arrived := make(chan seen, 1)
		url := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			user, password, _ := r.BasicAuth()
			arrived <- seen{r.Method, r.RequestURI, r.Host, user, password, r.UserAgent(), r.Header["X-Tag"], len(body)}
			w.Header().Set("X-Pod", "web-1")
		})
		config := configFor(strings.Replace(url, "//", "//ann:pw@", 1) + "/a%2Fb?q=x y")
		config.Targets[0].Method, config.Targets[0].Body, config.PodHeader = http.MethodPut, make([]byte, size), "x-pod"
		config.Targets[0].Header = http.Header{"Host": {"shop.test"}, "X-Tag": {"a", "b"}}
		if got := sendOne(newClient(t, config)); got.Error != "" || got.Pod != "web-1" || got.BytesOut != uint64(size) {
			t.Fatalf("got %+v, want a good answer from web-1 to %d bytes", got, size)
		}
		want := seen{"PUT", "/a%2Fb?q=x%20y", "shop.test", "ann", "pw", "rollprobe", []string{"a", "b"}, size}
		if diff := cmp.Diff(want, <-arrived); diff != "" {
			t.Errorf("the request (-want +got):\n%s", diff)
		}
	}
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	var names log[string]
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { names.add(r.TLS.ServerName) }))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})

	for name, test := range map[string]struct {
		adjust func(*Config)
		want   string
	}{
		"trusted":               {func(*Config) {}, ""},
		"insecure":              {func(c *Config) { c.CA, c.Insecure = nil, true }, ""},
		"unknown authority":     {func(c *Config) { c.CA = nil }, "tls"},
		"wrong name":            {func(c *Config) { c.Targets[0].Header.Set("Host", "other.test") }, "tls"},
		"no client certificate": {func(c *Config) { c.Cert = nil }, "tls"},
	} {
		config := configFor(server.URL)
		config.CA, config.Cert, config.Key, config.Lanes, config.Rate = cert, cert, key, reuseLane, 1
		config.Targets[0].Header.Set("Host", "example.com:8443") // the name in httptest's certificate
		test.adjust(&config)
		client := newClient(t, config)
		for i := range 2 {
			if got := sendOne(client); got.Error != test.want || got.Reused != (i > 0 && test.want == "") {
				t.Errorf("%s, request %d: got %+v, want error %q", name, i, got, test.want)
			}
		}
	}
	if diff := cmp.Diff([]string{"example.com", "example.com", "example.com", "example.com"}, names.all()); diff != "" {
		t.Errorf("server names (-want +got):\n%s", diff)
	}
}
