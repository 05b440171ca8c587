//go:build full

package clustertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

func TestReachWithoutTheCounters(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	s.apply(must(t, "", binary, "manifests", "rbac", "deploy/web", "-n", s.namespace))
	flags := []string{"deploy/web", "--url", s.addFront(), "--as", "system:serviceaccount:" + s.namespace + ":rollprobe"}
	s.runOutside(append(flags, "--witness", "on")...).refuses("pods/exec", "--witness on")

	r := s.runOutside(flags...).passes(1)
	wantReach(t, r, "assumed", "no permission to create pods/exec")
	wantText(t, r.Summary, "assumed, not shown")
	wantReach(t, s.runOutside(append(flags, "--pod-header", "X-Pod", "--require-reach")...).passes(1), "shown", "pod header")

	s.apply(must(t, "", binary, "manifests", "rbac", "deploy/web", "-n", s.namespace, "--witness", "on"))
	s.runOutside(append(flags, "--path", "/static")...).missesPods()
}

func TestBusyPodsAreNotRefuted(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	front := s.addFront()
	others := start(t, binary, "load", "http://"+s.field("svc/web", ".spec.clusterIP"), "--rate", "300", "--duration", "2m")
	others.await("sent")
	if r := s.runOutside("deploy/web", "--url", front, "--rate", "20").passes(1); r.Reach.State == "refuted" {
		t.Errorf("reach = %+v", r.Reach)
	}
}

func TestAFallbackPageIsNoPass(t *testing.T) {
	t.Parallel()
	t.Run("while the Service is empty", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, `{spec: {replicas: 1, strategy: {type: Recreate, rollingUpdate: null},
			template: {spec: {containers: [{name: web, args: [-on-signal=exit, -start-delay=5s], lifecycle: null}]}}}}`)
		s.runOutside("deploy/web", "--url", s.addFront()+"/fallback", "--witness", "off").missesPods("service/web was empty", "--expect-body")
	})
	t.Run("for an endpoint race", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.runOutside("deploy/web", "--url", s.addFront()+"/fallback", "--rate", "300").missesPods("unlike the usual ones", "--expect-body")
	})
}

func TestInjectedContainers(t *testing.T) {
	t.Parallel()
	s := goServer(t, abrupt)
	s.injectSidecars()
	s.kubectl("rollout", "restart", "deploy/web")
	s.kubectl("rollout", "status", "deploy/web")
	s.awaitRoutes()
	r := s.runOutside("deploy/web", "--rate", "300", "--connections", "new").failsFor("endpoint-race")
	if !slices.ContainsFunc(r.Reach.Limits, func(limit string) bool { return strings.Contains(limit, "sidecar envoy was injected into the agent") }) {
		t.Errorf("limits = %q, want the agent's sidecar", r.Reach.Limits)
	}
	wantText(t, r.Findings[0].Fix, "injected into its pods (envoy)")
	wantText(t, s.kubectl("patch", "deploy/web", "-p", encode(t, r.Findings[0].Patch), "-o", "yaml"), "preStop")

	s.deployExporter("deploy/web", "--rate", "1")
	wantText(t, s.kubectl("exec", "deploy/rollprobe-exporter", "--", "rollprobe", "run", "deploy/web", "--no-trigger", "--dry-run", "-o", "json"),
		"sidecar envoy was injected into rollprobe's own pod")
}

func TestAPodWithNoShellIsNotRead(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	// The exporter's image has no shell. Load goes elsewhere, and nothing can show that.
	s.deployExporter("deploy/web", "--rate", "1")
	r := s.run("deploy/rollprobe-exporter", "--service", "web", "--require-reach").gives(report.Inconclusive)
	if wantReach(t, r, "assumed", "it has no shell"); r.Reason != "reach-not-shown" {
		t.Errorf("reason = %s, want reach-not-shown", r.Reason)
	}
}

func TestLoadThroughAProxyIsShown(t *testing.T) {
	t.Parallel()
	s := goServer(t, "{spec: {replicas: 2}}")
	front := s.addFront()
	wantReach(t, s.runOutside("deploy/web", "--url", front+"/fallback", "--require-reach").passes(2), "shown", "TCP segments")
	// This application redirects by itself.
	wantReach(t, s.runOutside("deploy/nginx", "--url", front+"/redirect", "--connections", "new").passes(1), "shown", "TCP segments")
}
