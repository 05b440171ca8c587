//go:build full

package clustertest

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

func TestExporterExplainsDropsBetweenRolloutsAndAStall(t *testing.T) {
	t.Parallel()
	s := goServer(t, containerPatch("web", "args: [-work=1s, -on-signal=exit], lifecycle: {preStop: {sleep: {seconds: 2}}}"))
	e, _ := s.export("deploy/web", "--rate", "60", "--connections", "reuse", "--stall-timeout", "3s")
	const byCause, explained = "rollprobe_dropped_requests_by_cause_total", `cause="keepalive-cut"`
	e.reaches(300, "rollprobe_requests_total")

	pod := s.field("pods", ".items[0].metadata.name")
	must(t, fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod),
		"kubectl", "create", "--raw", "/api/v1/namespaces/"+s.namespace+"/pods/"+pod+"/eviction", "-f", "-")
	e.reaches(1, byCause, explained, `during="steady"`)
	if r, _ := e.latest(); len(r.Findings[0].Pods) != 1 || r.Findings[0].Pods[0] != pod {
		t.Errorf("findings = %+v, want the evicted pod %s", r.Findings, pod)
	}
	evicted := e.scrape().sum(byCause, explained)
	s.kubectl("scale", "deploy/web", "--replicas", "1")
	e.reaches(evicted+1, byCause, explained, `during="steady"`)
	if got := e.scrape(); got.sum("rollprobe_rollouts_total") > 0 || got.sum("rollprobe_dropped_requests_total", `phase="steady"`) != got.sum(byCause) {
		t.Errorf("want no rollout, and a cause for each steady drop:\n%s", e.get(""))
	}

	s.kubectl("set", "image", "deploy/web", "web="+missingImage)
	e.reaches(1, "rollprobe_rollouts_total", `verdict="rollout-failed"`)
	e.reaches(1, "rollprobe_rollout_stalled", `reason="image-pull"`)
	if r, _ := e.latest(); r.Verdict != report.RolloutFailed || e.scrape().sum("rollprobe_rollout_in_progress") != 1 {
		t.Errorf("verdict = %s, want a failed rollout that is still in progress", r.Verdict)
	}
	s.kubectl("rollout", "undo", "deploy/web")
	eventually(t, time.Minute, "the stall to clear", func() bool { return e.scrape().sum("rollprobe_rollout_stalled") == 0 })
}

func TestExporterOutlivesItsTargetsAndReloads(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	file := write(t, "targets.yaml", "{name: shop, workload: deploy/web}\n---\n{name: lost, workload: deploy/nope}")
	e, p := s.export(file)
	sendsMore := func(labels ...string) {
		t.Helper()
		e.reaches(e.scrape().sum("rollprobe_requests_total", labels...)+20, "rollprobe_requests_total", labels...)
	}
	sendsMore(web)
	wantText(t, e.get(""), "deployment/nope was not found")
	first := e.scrape()

	// A Service that is made again has another address.
	for _, object := range []string{"svc/web", "deploy/web"} {
		s.kubectl("delete", object)
		eventually(t, time.Minute, "the target to be down", func() bool { return e.scrape().sum("rollprobe_target_up") == 0 })
		s.kubectl("apply", "-f", app("go-server"))
		e.reaches(1, "rollprobe_target_up", web)
		eventually(t, time.Minute, "good requests", func() bool {
			good := e.scrape().sum("rollprobe_request_duration_seconds_count", web)
			sendsMore(web)
			return e.scrape().sum("rollprobe_request_duration_seconds_count", web) > good
		})
	}

	reload := func(content string) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		p.signal(syscall.SIGHUP)
	}
	reload("{name: shop, workload: deploy/web, raet: 5}")
	p.await("did you mean rate")
	sendsMore(web)
	wantNoCounterLower(t, first, e.scrape())
	if e.scrape().sum("rollprobe_config_last_reload_successful") != 0 {
		t.Error("a bad file counts as read")
	}
	before := e.scrape().sum("rollprobe_requests_total", web)
	reload("{name: shop, workload: deploy/web, rate: 30}")
	e.reaches(30, "rollprobe_target_requests_per_second", web)
	sendsMore(web)
	if got := e.scrape(); got.sum("rollprobe_target_requests_per_second") != 30 || got.sum("rollprobe_requests_total", web) <= before {
		t.Errorf("want one target, with its counters kept:\n%s", e.get(""))
	}
	p.signal(syscall.SIGTERM)
	p.exits(0)
}
