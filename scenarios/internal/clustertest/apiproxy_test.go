package clustertest

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// apiProxy stands between rollprobe and the real API server, as a load balancer does, and can fail as one does.
type apiProxy struct {
	net.Listener
	kubeconfig string
	// expire makes watches of pods ask for a version that the server has forgotten, until pods are listed again.
	// Changing only one watch is not enough: it may be cut, or reach a server that is still starting, before it gets its 410.
	expire atomic.Bool
	// relists counts the lists of pods.
	relists atomic.Int32

	mu        sync.Mutex
	conns     []net.Conn
	downUntil time.Time
}

func newAPIProxy(t *testing.T) *apiProxy {
	t.Helper()
	config := rest.CopyConfig(restConfig)
	config.NextProtos = []string{"http/1.1"} // exec upgrades its connection
	transport, err := rest.TransportFor(config)
	if err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(config.Host)
	p := &apiProxy{}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			query := r.Out.URL.Query()
			switch ofPods := path.Base(r.Out.URL.Path) == "pods"; {
			case ofPods && !query.Has("watch"):
				p.expire.Store(false)
				p.relists.Add(1)
			case ofPods && p.expire.Load():
				query.Set("resourceVersion", "1")
				r.Out.URL.RawQuery = query.Encode()
			}
		},
	})
	p.Listener, server.Listener = server.Listener, p
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(func() {
		p.cut(time.Hour)
		server.Close()
	})
	p.kubeconfig = write(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "proxy",
		"clusters": [{"name": "proxy", "cluster": {"server": %q}}], "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}]}`, server.URL))
	return p
}

func (p *apiProxy) Accept() (net.Conn, error) {
	for {
		conn, err := p.Listener.Accept()
		if err != nil {
			return nil, err
		}
		p.mu.Lock()
		down := time.Now().Before(p.downUntil)
		p.conns = append(p.conns, conn)
		p.mu.Unlock()
		if !down {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// cut closes every connection, and each new one for a while.
func (p *apiProxy) cut(length time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns, p.downUntil = nil, time.Now().Add(length)
}
