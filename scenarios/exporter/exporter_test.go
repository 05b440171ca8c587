package exporter

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

// offline returns an exporter of one target, whose API server only fails.
func offline(t *testing.T, name string) *Exporter {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<b>away</b>", http.StatusBadGateway) }))
	t.Cleanup(server.Close)
	e := Default()
	e.Log, e.ListenAddress, e.Selected.From = slog.New(slog.DiscardHandler), "127.0.0.1:0", "local"
	e.Cluster = func(string) probe.Cluster {
		return probe.Cluster{Namespace: "shop", Kubeconfig: clientcmd.NewDefaultClientConfig(api.Config{},
			&clientcmd.ConfigOverrides{ClusterInfo: api.Cluster{Server: server.URL}})}
	}
	e.Read = func() ([]*scenarios.Scenario, error) {
		s := e.Selected
		s.Name, s.Workload = name, "deploy/web"
		return []*scenarios.Scenario{&s}, nil
	}
	return e
}

// addressLog reads the server's listening address from its log.
type addressLog struct{ atomic.Pointer[string] }

func (l *addressLog) Write(line []byte) (int, error) {
	if _, rest, found := strings.Cut(string(line), "address="); found {
		l.Store(&strings.Fields(rest)[0])
	}
	return len(line), nil
}

func run(t *testing.T, e *Exporter) (address string) {
	log, ended := &addressLog{}, make(chan error, 1)
	e.Log = slog.New(slog.NewTextHandler(log, nil))
	ctx, stop := context.WithCancel(t.Context())
	go func() { ended <- e.Run(ctx, nil) }()
	t.Cleanup(func() {
		if stop(); <-ended != nil {
			t.Error("it did not end cleanly")
		}
	})
	for log.Load() == nil && len(ended) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	if log.Load() == nil {
		t.Fatal("it did not start")
	}
	return *log.Load()
}

func ask(t *testing.T, client *http.Client, method, url string) (int, string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, nil)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func TestServer(t *testing.T) {
	e := offline(t, "<script>x</script>")
	base := "http://" + run(t, e) + "/"
	for status := 0; status != http.StatusOK; time.Sleep(10 * time.Millisecond) {
		status, _ = ask(t, http.DefaultClient, http.MethodGet, base+"-/ready")
	}
	file, err := os.ReadFile("../../report/testdata/catalog/crash-broken.rec")
	if err != nil {
		t.Fatal(err)
	}
	e.mu.Lock()
	for _, target := range e.targets {
		target.Recording(file)
	}
	e.mu.Unlock()
	kept := e.history.list()[0].Path()

	for request, want := range map[string]struct {
		status int
		text   string
	}{
		"GET -/healthy":                 {200, "Healthy"},
		"GET ":                          {200, "&lt;script&gt;x&lt;/script&gt;)</td><td><span class=\"down\">not probing"},
		"GET metrics?target=deploy/x":   {200, `rollprobe_target_up{namespace="shop",scenario="<script>x</script>",workload="deployment/web"} 0`},
		"GET metrics":                   {200, `verdict="fail",workload="deployment/web"} 1`},
		"GET " + kept:                   {200, "<!DOCTYPE html>"},
		"GET " + kept + "report.json":   {200, `"cause": "crash"`},
		"GET " + kept + "recording.rec": {200, string(file)},
		"GET rollouts/1/":               {404, "No such rollout"},
		"GET probe?target=deploy/x":     {404, ""},
		"POST -/reload":                 {404, ""},
		"POST metrics":                  {405, ""},
		"DELETE " + kept:                {405, ""},
	} {
		method, path, _ := strings.Cut(request, " ")
		if status, body := ask(t, http.DefaultClient, method, base+path); status != want.status || !strings.Contains(body, want.text) {
			t.Errorf("%s gave %d %.2000q, want %d with %.100q", request, status, body, want.status, want.text)
		}
	}
}

func TestTLSAndBasicAuth(t *testing.T) {
	// This server is only the source of a certificate, and of a client that trusts it.
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	hash, _ := bcrypt.GenerateFromPassword([]byte("hush"), bcrypt.MinCost)
	e := offline(t, "")
	e.WebConfig = filepath.Join(t.TempDir(), "web.yml")
	if err := os.WriteFile(e.WebConfig, fmt.Appendf(nil, "{tls_server_config: {cert: %q, key: %q}, basic_auth_users: {me: %q}}",
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), hash), 0o600); err != nil {
		t.Fatal(err)
	}
	address := run(t, e)
	for start, want := range map[string]int{"https://me:hush@": 200, "https://me:wrong@": 401, "https://": 401, "http://me:hush@": 400} {
		if status, _ := ask(t, source.Client(), http.MethodGet, start+address+"/metrics"); status != want {
			t.Errorf("%s gave %d, want %d", start, status, want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	h := &history{perTarget: 2}
	add := func(workload string, rollout bool, size int) {
		r := &report.Report{Workload: &report.Workload{}}
		if rollout {
			r.Rollout = &report.Rollout{}
		}
		h.add(metrics.Identity{Workload: workload}, r, make([]byte, size))
	}
	kept := func() (got string) {
		for _, e := range h.list() {
			got += fmt.Sprintf("%s%v ", e.Workload, e.Rollout)
		}
		return got
	}
	add("a", true, 1)
	for range 5 {
		add("a", false, 1)
		add("b", true, 1)
	}
	if got, want := kept(), "btrue afalse btrue afalse atrue "; got != want {
		t.Errorf("kept %q, want %q", got, want)
	}
	add("c", true, historyBytes-1)
	if got, want := kept(), "ctrue btrue "; got != want {
		t.Errorf("kept %q, want %q", got, want)
	}
}

// alwaysDue is a drill schedule that signals each time it is asked.
type alwaysDue struct{ asked chan struct{} }

func (s alwaysDue) Next(now time.Time) time.Time {
	select {
	case s.asked <- struct{}{}:
	default:
	}
	return now
}

func TestReloadDoesNotWaitForAnotherTargetsDrill(t *testing.T) {
	e := offline(t, "shop")
	if err := e.configure(); err != nil {
		t.Fatal(err)
	}
	e.setUp()
	schedule := alwaysDue{make(chan struct{}, 1)}
	e.schedule = schedule
	e.drilling.TryAcquire(1) // some other target's drill, which never ends
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	old := e.start(ctx, e.named[0], nil)
	<-schedule.asked
	time.Sleep(50 * time.Millisecond) // let the target start to wait for that drill
	e.start(ctx, e.named[0], old)
	select {
	case <-old.stopped:
	case <-time.After(20 * time.Second):
		t.Fatal("the changed target still waits for the drill")
	}
}
