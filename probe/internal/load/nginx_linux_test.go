//go:build nginx

package load

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// startNginx runs nginx as an HTTP/2 proxy to upstream, which says GOAWAY after every third request.
func startNginx(t *testing.T, scheme, upstream string) (*os.Process, string) {
	program, err := exec.LookPath("nginx")
	if err != nil {
		t.Fatal(err)
	}
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	pair, dir := certified.TLS.Certificates[0], t.TempDir()
	key, _ := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	// Listening on the same port at 127.0.0.1 keeps other tests from taking it.
	address := strings.Replace(listen(t).Addr().String(), "127.0.0.1", "127.0.0.2", 1)
	for name, text := range map[string][]byte{
		"pair.pem": append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
			pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...),
		"nginx.conf": fmt.Appendf(nil, `daemon off; master_process off; pid pid; error_log stderr crit; events {}
			http { access_log off; keepalive_requests 3; ssl_certificate pair.pem; ssl_certificate_key pair.pem;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen %s http2 %s; location / { proxy_pass %s; } } }`, address, map[string]string{"h2": "ssl"}[scheme], upstream),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := exec.CommandContext(t.Context(), program, "-p", dir, "-c", filepath.Join(dir, "nginx.conf"), "-e", "stderr")
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return server.Process, scheme + "://" + address
}

func TestHTTP2AgainstNginx(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"h2c", "h2"} {
		arrived := make(chan bool, 1)
		nginx, address := startNginx(t, scheme, serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				arrived <- true
				<-r.Context().Done()
			}
		}))
		c := newSessionClient(t, http.MethodPost, address, withBody("hello"))
		for range 5 {
			for _, result := range []<-chan recording.Request{c.start(), c.start(), c.start(), c.start()} {
				if got := <-result; got.Error != "" {
					t.Errorf("%s: got %+v", scheme, got)
				}
			}
		}
		if got := c.turnover(); got.Closed == 0 || got.Cut > 0 {
			t.Errorf("%s: got %+v, want only GOAWAYs", scheme, got)
		}

		result := newSessionClient(t, http.MethodGet, address+"/slow").start()
		select {
		case <-arrived:
		case got := <-result:
			t.Fatalf("%s: got %+v, want it to reach the upstream", scheme, got)
		}
		_ = nginx.Signal(syscall.SIGKILL)
		if got := <-result; got.Error != recording.EOF && got.Error != recording.Reset {
			t.Errorf("%s: got %+v, want a cut", scheme, got)
		}
	}
}
