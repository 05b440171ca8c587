//go:build full

package clustertest

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

func TestTuneMendsStackedCausesAndKeepsAHooksWork(t *testing.T) {
	t.Parallel()
	s := goServer(t, `{spec: {replicas: 4, template: {spec: {containers: [{name: web, args: [-on-signal=exit, -start-delay=2s], readinessProbe: null,
		lifecycle: {preStop: {sleep: null, exec: {command: [touch, /tmp/bye]}}}}]}}}}`)
	result, patch := s.tune("deploy/web", "--connections", "new", "--keep", "--margin", "100%").tunes(report.Pass)
	wantText(t, patch, "readinessProbe", "sleep ", `"touch","/tmp/bye"`)
	wantText(t, s.field("deploy/web", ".spec"), "readinessProbe", "sleep ")
	if s.wantNothingLeft(); result.Trials[0].Dropped == 0 {
		t.Errorf("trials = %+v, want drops at first", result.Trials)
	}
}

func TestTuneGivesUpOnWhatOnlyTheApplicationCanMend(t *testing.T) {
	t.Parallel()
	s := goServer(t, containerPatch("web", "args: [-work=200ms, -on-signal=exit]"))
	check := s.unchanged("deploy/web")
	result, patch := s.tune("deploy/web").tunes(report.Fail)
	if check(); len(result.Trials) != 1 || patch != "{}" || result.Remaining.Cause != "keepalive-cut" {
		t.Errorf("got %+v, want one trial and no patch", result)
	}
	wantText(t, result.Remaining.Fix, "Connection: close")
}

func TestTuneChangesNothingOnACleanWorkload(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	s.kubectl("annotate", "deploy/web", "argocd.argoproj.io/tracking-id=shop")
	s.kubectl("autoscale", "deploy/web", "--max", "2")
	check := s.unchanged("deploy/web")
	p := s.tune("deploy/web")
	if _, patch := p.tunes(report.Pass); patch != "{}" {
		t.Errorf("patch = %s, want none", patch)
	}
	wantText(t, p.stderr.String(), "times at most", "Argo CD manages it", "The autoscaler web")
	check()
}

func TestTunePutsTheWorkloadBack(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	check := s.unchanged("deploy/web")
	midTrial := func() *process {
		p := s.tune("deploy/web", "--from", "local", "--url", "http://10.200.0.11:"+s.field("svc/web", ".spec.ports[0].nodePort"),
			"--try", "preStop=4s,5s", "--try", "maxSurge=2", "--try", "grace=40s")
		p.await("baseline")
		wantText(t, s.field("deploy/web", ".spec"), `"seconds":4`, `"maxSurge":2`)
		return p
	}
	s.kubectl("patch", "svc/web", "-p", `{"spec": {"type": "NodePort"}}`)
	s.awaitRoutes()

	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		interrupted := midTrial()
		interrupted.stderr.closed.Store(true) // as when the same signal ends a tee
		interrupted.signal(signal)
		time.Sleep(50 * time.Millisecond) // timeout(1) sends two as well
		_ = interrupted.cmd.Process.Signal(signal)
		interrupted.tunes(report.Inconclusive)
		check()
	}

	killed := midTrial()
	s.tune("deploy/web", "--restore").refuses("is being measured by")
	killed.await("scale-up") // an agent that is still being copied waits longer for its prober
	killed.signal(os.Kill)
	restore := "rollprobe tune deployment/web --restore -n " + s.namespace
	wantText(t, killed.stderr.String(), restore)
	s.tune("deploy/web").refuses(restore)
	// This role may not read the ConfigMap.
	s.apply(must(t, "", binary, "manifests", "rbac", "-n", s.namespace))
	s.run("deploy/web", "--dry-run", "--as", "system:serviceaccount:"+s.namespace+":rollprobe").refuses(restore)
	start(t, binary, "suite", "-n", s.namespace, "--yes", write(t, "gate.yaml", "workload: deploy/web")).refuses(restore)
	_, exporter := s.export("deploy/web")
	exporter.await(restore)
	exporter.signal(syscall.SIGTERM)
	s.tune("deploy/web", "--restore").exits(0)
	eventually(t, 90*time.Second, "the killed run's witness to end by itself", func() bool {
		time.Sleep(time.Second)
		return s.leftovers() == ""
	})
	check()

	edited := midTrial()
	s.patch("deploy/web", "{spec: {strategy: {rollingUpdate: {maxSurge: 3}}, revisionHistoryLimit: 7}}")
	result, _ := edited.tunes(report.Inconclusive)
	spec := s.field("deploy/web", ".spec")
	if wantText(t, spec, `"maxSurge":3`, `"revisionHistoryLimit":7`, `"seconds":3`); !strings.Contains(result.Summary, "Someone else") {
		t.Errorf("summary = %q", result.Summary)
	}
}
