//go:build full

package clustertest

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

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
