//go:build full

package clustertest

import (
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

func TestARunEndsWhenItLosesItsTargetOrItsLease(t *testing.T) {
	t.Parallel()
	for object, reason := range map[string]string{
		"service/web": "target-deleted", "deployment/web": "target-deleted", "lease/rollprobe-deploy-web": "disturbed",
	} {
		t.Run(object, func(t *testing.T) {
			t.Parallel()
			s := goServer(t, "{spec: {replicas: 2, minReadySeconds: 0}}")
			// This rollout would take minutes.
			p := s.run("deploy/web", "--patch", "{spec: {minReadySeconds: 300, template: {metadata: {annotations: {v: two}}}}}")
			p.await("minReadySeconds")
			s.kubectl("delete", object)
			deleted := time.Now()
			r := p.gives(report.Inconclusive)
			if wantText(t, r.Summary, object+" was deleted"); r.Reason != reason || time.Since(deleted) > 30*time.Second {
				t.Errorf("reason = %s after %s, want %s at once", r.Reason, time.Since(deleted), reason)
			}
			for _, finding := range r.Findings {
				wantText(t, finding.Evidence, object+" was deleted")
			}
		})
	}
}

func TestACommandMayUndoOrRecreateOnPurpose(t *testing.T) {
	t.Parallel()
	t.Run("out in full, then back", func(t *testing.T) {
		t.Parallel()
		const line = "kubectl set env deploy/web A=b && kubectl rollout status deploy/web && kubectl rollout undo deploy/web"
		goServer(t, oneReplica).run("deploy/web", "--exec", line).passes(1)
	})
	t.Run("the workload made again", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		// The gap outlasts the old pod's sleep, so that it costs requests.
		r := s.run("deploy/web", "--exec", "kubectl delete deploy/web && sleep 5 && kubectl apply -f "+app("go-server")).failsFor("no-endpoints")
		if r.Rollout.State != "complete" || r.Rollout.ReplacedPods != 1 || r.Rollout.EmptySeconds == 0 {
			t.Errorf("rollout = %+v, want one pod replaced, with the Service empty meanwhile", *r.Rollout)
		}
		if wantText(t, r.Findings[0].Evidence, "deployment/web was deleted"); r.Findings[0].Patch != nil {
			t.Errorf("patch = %v, want none", r.Findings[0].Patch)
		}
	})
	t.Run("the load's Service made again", func(t *testing.T) {
		t.Parallel()
		p := goServer(t, oneReplica).run("deploy/web", "--exec", "kubectl replace --force -f "+app("go-server"))
		if r := p.gives(report.Inconclusive); r.Reason != "target-deleted" {
			t.Errorf("reason = %s, want target-deleted", r.Reason)
		} else {
			wantText(t, r.Summary, "service/web was deleted")
		}
	})
}

func TestAStartErrorKeepsTheCommandOut(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	dir := t.TempDir()
	p := s.run("deploy/web", "--patch", containerPatch("web", `command: ["server --password=hush"]`), "--stall-timeout", "3s",
		"--record", dir+"/run.rec", "--html", dir+"/run.html")
	p.gives(report.RolloutFailed)
	wantText(t, s.kubectl("get", "events"), "hush")
	facts := encode(t, open(t, dir+"/run.rec").Facts)
	if wantText(t, facts, "not found in $PATH"); strings.Contains(facts+read(t, dir+"/run.html")+p.stdout.String()+p.stderr.String(), "hush") {
		t.Errorf("the password is in an output, or in the facts: %s", facts)
	}
}

func TestAChangeThatIsUndoneIsNoPass(t *testing.T) {
	t.Parallel()
	s := goServer(t, slowRollout)
	wantUndone := func(p *process, how string) {
		t.Helper()
		r := p.gives(report.RolloutFailed)
		if wantText(t, r.Rollout.Message, "undone", how); r.Reason != "undone" || r.Rollout.State != "failed" {
			t.Errorf("reason = %s and state = %s, want undone and failed", r.Reason, r.Rollout.State)
		}
	}
	p := s.run("deploy/web")
	p.await("replace")
	s.kubectl("rollout", "undo", "deploy/web")
	wantUndone(p, "rollout undo")

	// As an image trigger does, this puts the image back and leaves the rest of the change.
	p = s.run("deploy/web", "--patch", containerPatch("web", "image: "+missingImage+", env: [{name: A, value: b}]"))
	p.await("scale-up")
	eventually(t, time.Minute, "the change", func() bool { return strings.Contains(s.field("deploy/web", ".spec"), missingImage) })
	s.kubectl("set", "image", "deploy/web", "web=lab.local/sample:1")
	wantUndone(p, "lab.local/sample:1")
}
