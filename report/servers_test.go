package report_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Each of these was recorded on the lab with a real server.
var recordedServers = map[string]struct {
	cause string
	// says is in the evidence or the fix, and patch in the run's patch.
	says, patch string
}{
	"catalog/late-registration-broken":                  {"late-registration", "had no pod to try", "minReadySeconds"},
	"catalog/endpoint-race-late-balancer-broken":        {"endpoint-race", "gives a pod up late", `"sleep":{"seconds":14}`},
	"catalog/endpoint-race-after-early-failures-broken": {"endpoint-race", "Raise the preStop sleep", "sleep"},
	"catalog/sidecar-order-db-proxy-broken":             {"sidecar-order", "outlive web", "sleep"},
	"catalog/sidecar-order-proxy-broken":                {"sidecar-order", "Make app outlive", `"name":"app"`},
	"catalog/overload-replicas-broken":                  {"overload", "cut replicas from 3 to 1", "null"},
	"catalog/traffic-switch-broken":                     {"traffic-switch", "Take version out of the selector", "null"},
	"catalog/in-flight-cut-uwsgi-broken":                {"in-flight-cut", "for a reload", "gracefully_kill_them_all"},
	"catalog/in-flight-cut-httpd-broken":                {"in-flight-cut", "SIGWINCH", "kill -WINCH 1"},
	"catalog/grace-exceeded-start-script-broken":        {"grace-exceeded", "exec gunicorn", "kill -TERM $(grep"},
	"cases/far":                   {"endpoint-race", "Add a preStop sleep", "sleep"},
	"cases/haproxy":               {"keepalive-cut", "SIGUSR1", "kill -USR1 1"},
	"cases/long-warm-up":          {"not-ready", "makes a real request", "httpGet"},
	"cases/node-ignores-term":     {"grace-exceeded", "also needs a preStop sleep", "null"},
	"cases/hook-does-not-wait":    {"in-flight-cut", "then wait for it to exit", "sleep 2; kill -QUIT 1; while"},
	"cases/target-port-changes":   {"traffic-switch", "use that name as the Service's targetPort", "null"},
	"cases/npm-start":             {"keepalive-cut", "not through npm", "'^node'"},
	"cases/inherited-stop-signal": {"in-flight-cut", "fits SIGQUIT", "kill -TERM 1"},
	"cases/proxy-caches-dns":      {"endpoint-race", "DNS cache", `"sleep":{"seconds":9}`},
	"cases/proxy-starts-late":     {"sidecar-order", "sql-proxy", "httpGet"},
}

func TestRecordingsOfRealServers(t *testing.T) {
	t.Parallel()
	for file, want := range recordedServers {
		r := catalogReport(t, "testdata/"+file+".rec")
		f := r.Findings[0]
		if patch := patchOf(r); f.Cause != want.cause || !strings.Contains(f.Evidence+" "+f.Fix, want.says) || !strings.Contains(patch, want.patch) {
			t.Errorf("%s: got %+v with the patch %s, want %+v", file, f, patch, want)
		}
	}
}

func TestLessEvidenceGivesNoConfidentWrongAnswer(t *testing.T) {
	t.Parallel()
	for file, want := range recordedServers {
		header, facts, requests := readCatalog(t, "testdata/"+file+".rec")
		// This leaves what a recording of format 1 holds.
		facts = slices.DeleteFunc(facts, func(f recording.Fact) bool {
			return f.Inside != nil || f.Accepted != nil || f.AccessLog != nil || f.Logged != nil || f.Service != nil ||
				f.Sender != nil && f.Sender.Node == "" || f.Check != nil && f.Check.Pod == ""
		})
		for i := range requests {
			requests[i].Author = ""
		}
		if f := analyze(t, header, facts, requests).Findings[0]; f.Cause != want.cause && f.Basis != "inferred" {
			t.Errorf("%s: got %+v, want %s or a cause that is only inferred", file, f, want.cause)
		}
	}
}
