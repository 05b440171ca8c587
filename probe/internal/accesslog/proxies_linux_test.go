//go:build nginx

package accesslog

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// In these configurations, LIVE answers, DEAD refuses, and the proxy listens on FRONT. All share one port.
const (
	nginxConfig = `daemon off; master_process off; pid pid; error_log log warn; events {}
		http { log_format test FORMAT; access_log log test; proxy_read_timeout 1s;
		client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
		upstream retry { server DEAD max_fails=0; server LIVE backup; } upstream none { server DEAD down; server LIVE down; }
		server { listen FRONT; location / { proxy_pass http://LIVE; } location /dead { proxy_pass http://DEAD; }
		location /retry { proxy_pass http://retry; } location /none { proxy_pass http://none; } } }`
	nginxCombined = `'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"' `
	nginxJSON     = `escape=json '{"request": "$request", "status": $status, "upstream_addr": "$upstream_addr", "upstream_status": "$upstream_status"}'`

	haproxyConfig = `global
		log stdout local0
		nbthread 1
		maxconn 100
	defaults
		mode http
		log global
		FORMAT
		timeout connect 1s
		timeout server 1s
		timeout client 5s
		retries 0
	frontend front
		bind FRONT
		use_backend %[path,field(2,/)] if { path /dead /retry /none }
		default_backend live
	backend live
		server web-live LIVE
	backend dead
		server web-dead DEAD
	backend retry
		balance roundrobin
		retries 1
		option redispatch 1
		server web-dead DEAD
		server web-live LIVE
	backend none
		server web-dead DEAD disabled
`
	haproxyJSON = `log-format '{"uri": "%HU", "server_name": "%s", "server_ip": "%si", "termination_state": "%ts", "retries": "%rc"}'`

	traefikConfig = `http:
  serversTransports: {short: {forwardingTimeouts: {responseHeaderTimeout: 1s}}}
  routers:
    live: {rule: 'PathPrefix("/")', service: live, priority: 1}
    dead: {rule: 'Path("/dead")', service: dead}
    none: {rule: 'Path("/none")', service: none}
  services:
    live: {loadBalancer: {serversTransport: short, servers: [{url: "http://LIVE"}]}}
    dead: {loadBalancer: {servers: [{url: "http://DEAD"}]}}
    none: {loadBalancer: {servers: []}}
`
	traefikCommand = "traefik --global.checkNewVersion=false --global.sendAnonymousUsage=false --providers.file.filename=config.yml " +
		"--entryPoints.web.address=FRONT --accessLog.format="
)

var proxyPaths = []string{"/ok", "/dead", "/retry", "/none", "/close", "/slow", "/cut", "/own"}

func misbehave(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/cut":
		w.Header().Set("Content-Length", "20")
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(300 * time.Millisecond) // so that the proxy passes the headers on
		fallthrough
	case "/close":
		panic(http.ErrAbortHandler)
	case "/slow":
		<-r.Context().Done()
	case "/own":
		http.Error(w, "draining", http.StatusServiceUnavailable)
	}
}

// TestRealProxies checks both the log's facts and the author of each error page.
func TestRealProxies(t *testing.T) {
	t.Parallel()
	const (
		nginx, haproxy = "nginx -p . -c config.yml -e stderr", "haproxy -db -f config.yml"
		fromNginx      = "dead:refused; dead:refused live:application; no-backend; live:reset; live:timeout; live:reset; live:application"
		fromHAProxy    = "dead:refused; : live:application; no-backend; live:reset; live:timeout; live:reset; live:application"
		fromTraefik    = "dead:; no-backend; live:; live:; live:; live:application"
	)
	advised := nginxLacks[strings.Index(nginxLacks, "'") : strings.LastIndex(nginxLacks, `"'`)+2]
	for name, test := range map[string]struct{ command, config, format, want string }{
		"nginx":                    {nginx, nginxConfig, nginxCombined + advised, fromNginx},
		"nginx, with no error log": {nginx, strings.Replace(nginxConfig, "log warn", "log emerg", 1), nginxCombined + advised, strings.Replace(fromNginx, "timeout; live:reset", "timeout; live:", 1)},
		"nginx JSON":               {nginx, nginxConfig, nginxJSON, fromNginx},
		"HAProxy":                  {haproxy, haproxyConfig, "option httplog", fromHAProxy},
		"HAProxy JSON":             {haproxy, haproxyConfig, haproxyJSON, fromHAProxy},
		"Traefik":                  {traefikCommand + "common", traefikConfig, "", fromTraefik},
		"Traefik JSON":             {traefikCommand + "json", traefikConfig, "", fromTraefik},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			front, source := startProxy(t, test.command, strings.Replace(test.config, "FORMAT", test.format, 1))
			follower, drops := Follow(t.Context(), []*Source{source}, marker), Drops{}
			for _, r := range sendToEachPath(t, front) {
				path, author := proxyPaths[r.Target], ""
				if r.Dropped() {
					drops[r.Seq] = r.Stage
				}
				if slices.Contains([]string{"/dead", "/none", "/close", "/slow"}, path) {
					author = strings.Fields(test.command)[0]
				}
				if r.Author != author || (r.Detail == recording.NoBackend) != (author == "traefik" && path == "/none") {
					t.Errorf("%s: got %+v, want the author %q", path, r, author)
				}
			}
			facts := follower.Finish(t.Context(), len(proxyPaths)-len(drops), drops)
			got := strings.NewReplacer("127.0.0.1", "live", "127.0.0.3", "dead", "web-", "").Replace(describe(facts))
			format, _, _ := strings.Cut(name, ",")
			if summary := facts[0].AccessLog; got != test.want || summary.Format != format || summary.Matched != len(proxyPaths) || summary.Problem != "" {
				text, _ := os.ReadFile(source.Path)
				t.Errorf("got %q and %+v, want %q, from:\n%s", got, summary, test.want, text)
			}
		})
	}
}

// startProxy returns the proxy's URL and its log, once it passes requests on.
func startProxy(t *testing.T, command, config string) (string, *Source) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = http.Serve(listener, http.HandlerFunc(misbehave)) }()
	at := func(host int) string { return fmt.Sprintf("127.0.0.%d:%d", host, listener.Addr().(*net.TCPAddr).Port) }
	fill := strings.NewReplacer("LIVE", at(1), "FRONT", at(2), "DEAD", at(3))
	dir := filepath.Dir(fileWith(t, "config.yml", fill.Replace(config)).Path)
	output, err := os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	words := strings.Fields(fill.Replace(command))
	proxy := exec.CommandContext(t.Context(), words[0], words[1:]...)
	proxy.Dir, proxy.Stdout, proxy.Stderr = dir, output, output
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = proxy.Wait(), output.Close() })
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if response, err := client.Get("http://" + at(2)); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return "http://" + at(2), &Source{Path: output.Name()}
		}
	}
	text, _ := os.ReadFile(output.Name())
	t.Fatalf("%s did not start:\n%s", words[0], text)
	return "", nil
}

func sendToEachPath(t *testing.T, front string) (sent []recording.Request) {
	config := load.Config{
		Rate: float64(10 * len(proxyPaths)), Lanes: []recording.Lane{recording.NewLane}, Timeout: 20 * time.Second,
		Marking: load.Marking{Marker: marker, InQuery: true},
	}
	for _, path := range proxyPaths {
		config.Targets = append(config.Targets, vegeta.Target{Method: http.MethodGet, URL: front + path, Header: http.Header{}})
	}
	client, err := load.New(config)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	client.Run(t.Context(), time.Second/10, func(r recording.Request) {
		mu.Lock()
		defer mu.Unlock()
		sent = append(sent, r)
	})
	return sent
}
