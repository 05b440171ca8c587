package clustertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/report"
)

const missingImage = "127.0.0.1:1/missing:1"

func TestStatefulSetWithPartition(t *testing.T) {
	t.Parallel()
	s := deploy(t, "sts/web", "{spec: {updateStrategy: {rollingUpdate: {partition: 1}}}}", "statefulset")
	r := s.run("statefulset.apps/web").passes(2)
	stopped := map[string]bool{}
	for _, pod := range r.Pods {
		stopped[pod.Name] = stopped[pod.Name] || pod.Deleted != nil
	}
	if want := map[string]bool{"web-0": false, "web-1": true, "web-2": true}; !cmp.Equal(stopped, want) || len(r.Pods) != 5 {
		t.Errorf("stopped = %v in %d pods, want %v in 5", stopped, len(r.Pods), want)
	}
	// Lowering the partition rolls the rest, with no change to the template.
	s.run("sts/web", "--patch", "{spec: {updateStrategy: {rollingUpdate: {partition: 0}}}}").passes(1)
}

func TestDaemonSet(t *testing.T) {
	t.Parallel()
	r := deploy(t, "ds/web", "", "daemonset").run("ds/web", "--rate", "400", "--connections", "new").failsFor("endpoint-race")
	if wantTiedToStoppingPods(t, r, "refused"); r.Rollout.ReplacedPods != 2 {
		t.Errorf("replaced %d pods, want one on each of 2 nodes", r.Rollout.ReplacedPods)
	}
}

func TestArgoRolloutShowsItsSteps(t *testing.T) {
	t.Parallel()
	s := deployCustom(t, argoRollouts, "argo-rollout")
	// A pause with a duration is no stall, even though it outlasts the stall time-out.
	p := s.run("rollout/web", "--patch", containerPatch("web", "args: [-work=1ms]"), "--stall-timeout", "4s")
	var steps []string
	for _, step := range p.passes(2).Rollout.Steps {
		steps = append(steps, step.Name)
	}
	if want := []string{"1/2 setWeight 50", "2/2 pause 5s"}; !cmp.Equal(steps, want) {
		t.Errorf("steps = %q, want %q", steps, want)
	}
	wantText(t, p.stderr.String(), "canary step 2/2 pause 5s")
}

func TestOpenShiftRedeployThatSupersedesItselfAndStalls(t *testing.T) {
	t.Parallel()
	s := deployCustom(t, deploymentConfigs, "deploymentconfig")
	s.run("dc/web").passes(2)

	p := s.run("dc/web", "--no-trigger", "--stall-timeout", "10s")
	p.await("waiting for a rollout to begin")
	for i, fields := range []string{"image: '127.0.0.1:1/first:1'", "args: [-start-delay=1h], image: lab.local/sample:1", "image: " + missingImage} {
		s.patch("deploymentconfigs/web", containerPatch("web", fields+", readinessProbe: {tcpSocket: {port: 8080}}"), "--type", "merge")
		s.kubectl("wait", "--for", fmt.Sprintf("jsonpath={.status.latestVersion}=%d", i+3), "deploymentconfigs/web")
		s.kubectl("wait", "--for", "jsonpath={.status.updatedReplicas}=2", "deploymentconfigs/web")
	}
	r := p.gives(report.RolloutFailed)
	wantText(t, r.Rollout.Message, missingImage, "ImagePull")
	var superseded []bool
	for _, revision := range r.Rollout.Revisions {
		superseded = append(superseded, revision.Superseded)
	}
	if r.Rollout.Reason != "image-pull" || !cmp.Equal(superseded, []bool{true, true, false}) || r.Rollout.FewestReady != 2 || r.Requests.Dropped > 0 {
		t.Errorf("rollout %+v with %d drops, want image-pull after two superseded revisions, and the Service never short", *r.Rollout, r.Requests.Dropped)
	}
	for _, pod := range r.Pods {
		if strings.HasSuffix(pod.Name, "-deploy") || strings.HasSuffix(pod.Name, "-build") {
			t.Errorf("helper pod %s is taken for a backend", pod.Name)
		}
	}
}

func TestStallLeavesServiceEmptyAndIsRolledBack(t *testing.T) {
	t.Parallel()
	s := goServer(t, "{spec: {replicas: 1, strategy: {type: Recreate, rollingUpdate: null}}}")
	before := s.field("deploy/web", ".spec")
	r := s.run("deploy/web", "--set-image", "*="+missingImage, "--stall-timeout", "3s", "--rollback-on-failure").gives(report.RolloutFailed)
	if r.Rollout.State != "stalled" || r.Rollout.EmptySeconds == 0 || r.Requests.Dropped == 0 || r.Findings[0].Cause != "no-endpoints" {
		t.Errorf("rollout %+v and findings %+v, want a stall that left the Service empty", *r.Rollout, r.Findings)
	}
	wantText(t, strings.Join(r.Notes, " "), "was rolled back")
	if after := s.field("deploy/web", ".spec"); after != before {
		t.Errorf("the spec is not as it was:\n%s", cmp.Diff(before, after))
	}
}
