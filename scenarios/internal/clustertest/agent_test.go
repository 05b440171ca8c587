package clustertest

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func (s fixture) leftovers() string {
	return s.kubectl("get", "pods,jobs,leases,configmaps", "-l", "app.kubernetes.io/managed-by=rollprobe", "-o", "name") +
		s.kubectl("get", "deployments", "-l", "rollprobe/tuning", "-o", "name")
}

func (s fixture) wantNothingLeft() {
	s.Helper()
	if left := s.leftovers(); left != "" {
		s.Errorf("it left %s", left)
	}
}

func TestWellBehavedServerFromOutsideInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	s := goServer(t, `{spec: {template: {spec: {securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: web, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}}}`)
	s.kubectl("label", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=restricted")
	s.kubectl("create", "serviceaccount", "mesh")
	s.apply(must(t, "", binary, "manifests", "rbac", "deploy/web", "-n", s.namespace, "--from", "cluster"))
	p := s.runOutside("deploy/web", "--as", "system:serviceaccount:"+s.namespace+":rollprobe", "--agent-label", "team=shop",
		"--agent-annotation", "mesh=off", "--agent-toleration", "spot:NoSchedule", "--agent-service-account", "mesh", "--agent-pull-secret", "mirror",
		"--agent-requests", "cpu=70m", "--agent-limits", "cpu=2,memory=100Mi")
	p.await("baseline")
	wantText(t, s.kubectl("get", "pods", "-l", "team=shop", "-o", "yaml"), `mesh: "off"`, "key: spot", "serviceAccountName: mesh", "name: mirror",
		"cpu: 70m", `cpu: "2"`, "memory: 100Mi", "key: kubernetes.io/arch", "- "+runtime.GOARCH)
	if r := p.passes(3); r.Load.From != "cluster" || len(r.Notes) > 0 {
		t.Errorf("from = %s with notes %q, want cluster and none", r.Load.From, r.Notes)
	}
	s.wantNothingLeft()
}

func TestAgentStreamResumesAfterACut(t *testing.T) {
	t.Parallel()
	s, proxy := goServer(t, ""), newAPIProxy(t)
	recorded := filepath.Join(t.TempDir(), "run.rec")
	p := s.run("deploy/web", "--from", "cluster", "--kubeconfig", proxy.kubeconfig, "--record", recorded)
	p.await("replace")
	proxy.cut(5 * time.Second)
	r := p.passes(3)
	var seqs []uint64
	if err := open(t, recorded).EachRequest(func(request recording.Request) { seqs = append(seqs, request.Seq) }); err != nil {
		t.Fatal(err)
	}
	slices.Sort(seqs)
	for i, seq := range seqs {
		if seq != uint64(i) {
			t.Fatalf("request %d is number %d: one was lost or doubled", i, seq)
		}
	}
	if len(r.Blind) == 0 {
		t.Error("no blind interval is marked")
	}
}
