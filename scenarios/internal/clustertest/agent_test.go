package clustertest

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func (s site) leftovers() string {
	return s.kubectl("get", "pods,jobs,leases,configmaps", "-l", "app.kubernetes.io/managed-by=rollprobe", "-o", "name") +
		s.kubectl("get", "deployments", "-l", "rollprobe/tuning", "-o", "name")
}

func (s site) wantNothingLeft() {
	s.Helper()
	if left := s.leftovers(); left != "" {
		s.Errorf("it left %s", left)
	}
}

func TestFoundingCaseFromOutsideWithAClock30sOff(t *testing.T) {
	t.Parallel()
	s := deploy(t, "deploy/php", "", "php-fpm", "nginx-front")
	// A time namespace moves the prober's clock against the agents'.
	command := slices.Concat([]string{lab, "laptop", "unshare", "--time", "--monotonic", "30", "--fork", "--kill-child", binary},
		s.runArguments("deploy/php", "--service", "nginx", "--rate", "200", "--agents", "2"))
	r := start(t, command...).failsFor("endpoint-race")
	wantTiedToStoppingPods(t, r, "http-502")
	if len(r.Nodes) != 2 || r.Nodes[0].Sent == 0 || r.Nodes[0].Sent+r.Nodes[1].Sent != r.Requests.Sent {
		t.Errorf("nodes = %+v, want the requests split over two", r.Nodes)
	}
	s.wantNothingLeft()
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

func TestDeletedAgentIsInconclusive(t *testing.T) {
	t.Parallel()
	s := goServer(t, "")
	p := s.runOutside("deploy/web")
	p.await("replace")
	s.kubectl("delete", "pod", "-l", "rollprobe/agent", "--wait=false")
	r := p.gives(report.Inconclusive)
	if wantText(t, r.Summary, "agent"); r.Reason != "agent-lost" || r.Requests.Dropped > 0 {
		t.Errorf("reason = %s with %d drops, want agent-lost and none", r.Reason, r.Requests.Dropped)
	}
	s.wantNothingLeft()
}

func TestAgentGoesAwayWhenTheCommandIsKilled(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	p := s.runOutside("deploy/web", "--no-trigger")
	p.await("waiting for a rollout to begin")
	wantText(t, s.leftovers(), "pod/", "job.batch/", "lease.")
	p.signal(os.Kill)
	eventually(t, 2*time.Minute, "the agent and the lease to go", func() bool { return s.leftovers() == "" })
}

func TestAgentThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	s.runOutside("deploy/web", "--agent-image", missingImage).refuses("ImagePull", "--agent-image")
	s.runOutside("deploy/web", "--agent-node-selector", "disk=none", "--agent-start-timeout", "3s").refuses("no node takes it", "--agent-start-timeout")
	s.runOutside("deploy/web", "--agent-service-account", "nobody").refuses("refused", "nobody")
	s.runOutside("deploy/web", "--agent-label", "app=web").refuses("service/web would send traffic to the agent")
	s.runOutside("deploy/web", "--agent-binary", app("go-server")).refuses("not a Linux program")
	if s.wantNothingLeft(); s.field("deploy/web", ".metadata.generation") != "1" {
		t.Error("the workload was changed")
	}
}

func TestAgentWaitsForANode(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	p := s.runOutside("deploy/web", "--agent-node-selector", s.namespace+"=here")
	p.await("no node takes the agent yet")
	// An autoscaler takes minutes. This is longer than a scheduler's own delays.
	time.Sleep(8 * time.Second)
	s.kubectl("label", "node", "node2", s.namespace+"=here")
	defer s.kubectl("label", "node", "node2", s.namespace+"-")
	p.passes(1)
}

func TestMissingOptionalPermissionsAreNoted(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	role := must(t, "", binary, "manifests", "rbac", "-n", s.namespace)
	s.apply(strings.NewReplacer("- events\n", "- none\n", "- leases\n", "- none\n").Replace(role))
	as := []string{"deploy/web", "--as", "system:serviceaccount:" + s.namespace + ":rollprobe"}
	wantText(t, strings.Join(s.run(as...).passes(1).Notes, " "), "Events are left out", "leases")
	s.runOutside(as...).refuses("no permission to create jobs", "--from local")
}
