//go:build full

package clustertest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

func TestSurvivesCutWatchesAndAnAPIServerRestart(t *testing.T) {
	s := deploy(t, "deploy/web", "{spec: {minReadySeconds: 0}}", "min-ready")
	proxy := newAPIProxy(t)
	// With no readiness probe, a pod may be routed to a moment before it listens. That is not what is tested here.
	p := s.run("deploy/web", "--kubeconfig", proxy.kubeconfig, "--max-dropped-ratio", "2%",
		"--patch", "{spec: {minReadySeconds: 45, template: {metadata: {annotations: {version: two}}}}}")
	p.await("waiting for minReadySeconds")

	proxy.cut(3 * time.Second)
	p.await("the watch is cut")
	time.Sleep(5 * time.Second)
	must(t, "", lab, "restart-api")
	time.Sleep(2 * time.Second)
	// The restarted server has forgotten old versions, so this gets a real 410 Gone.
	listed := proxy.relists.Load()
	proxy.expire.Store(true)
	proxy.cut(0)
	eventually(t, time.Minute, "a new list of pods after 410 Gone", func() bool { return proxy.relists.Load() > listed })

	r := p.gives(report.Pass)
	if len(r.Blind) < 2 || r.Rollout.ReplacedPods != 2 || r.Rollout.Seconds < 45 || r.Requests.Unsent > 0 {
		t.Errorf("blind %v, rollout %+v, requests %+v: want two blind intervals in a whole rollout", r.Blind, *r.Rollout, r.Requests)
	}
	if expected := r.Load.Rate * (r.Phases[len(r.Phases)-1].To - r.Phases[0].From); float64(r.Requests.Sent) < 0.99*expected {
		t.Errorf("sent %d requests, want the %.0f of unbroken load", r.Requests.Sent, expected)
	}
	if !slices.ContainsFunc(r.Risks, func(risk report.Risk) bool { return strings.Contains(risk.Text, "no readiness probe") }) {
		t.Errorf("risks = %v, want the missing probe", r.Risks)
	}
	wantText(t, p.stderr.String(), " s left")
}

func TestSlowRoutesNeedALongerSleep(t *testing.T) {
	// The sleep covers a deletion in the 3 s before a sync. These spread over 6 s or more, so it cannot cover them all.
	s := deploy(t, "deploy/web", `{spec: {replicas: 4, minReadySeconds: 2, template: {spec: {containers: [{name: web, `+sleepThree+`}]}}}}`, "nginx")
	must(t, "", lab, "proxy-sync", "8s")
	defer must(t, "", lab, "proxy-sync", "1s")
	r := s.run("deploy/web", "--connections", "new", "--no-conntrack").failsFor("endpoint-race")
	wantText(t, r.Findings[0].Fix, "Raise the preStop sleep from 3 s to")
}

// After a rollout that drops requests, one with a sound preStop hook meets the NAT entries of the first.
func TestStaleEntriesAreNotBlamedOnThisRollout(t *testing.T) {
	t.Parallel()
	// This Service's routes always outlive a pod's network, so the first rollout is sure to leave entries.
	s := deploy(t, "deploy/php", "{spec: {replicas: 4}}", "php-fpm", "php-publishes-not-ready", "nginx-front-few-ports")
	flags := []string{"deploy/php", "--service", "nginx", "--response-timeout", "2s", "--settle-time", "1s", "--rate", "150"}
	first := s.run(append(flags, "--patch", containerPatch("php", "lifecycle: {preStop: {sleep: {seconds: 6}}}"))...).gives(report.Fail)
	race := slices.IndexFunc(first.Findings, func(f report.Finding) bool { return f.Cause == "endpoint-race" })
	if race < 0 || first.Errors["timeout"] == 0 {
		t.Fatalf("findings %+v and errors %v, want a race that lost connections", first.Findings, first.Errors)
	}
	wantText(t, first.Findings[race].Fix, "Turn off publishNotReadyAddresses on service/php")
	s.patch("svc/php", "{spec: {publishNotReadyAddresses: false}}")

	second := s.run(append(flags, "--baseline-time", "8s")...).failsFor("stale-route")
	wantText(t, second.Findings[0].Fix, "earlier rollout")
	// A stale entry to a dead pod gives a time-out. Now and then a 502 comes at a pod's stop too, and that is the pod's.
	for _, drop := range second.Drops {
		if drop.Error == "timeout" && (drop.Pod != "" || len(drop.Candidates) > 0) {
			t.Fatalf("%+v is blamed on this rollout's pods", drop)
		}
	}
}
