package clustertest

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apps "k8s.io/api/apps/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/report"
)

const chart = "scenarios/internal/clustertest/testdata/chart"

// installChart replaces the fixture's application with the chart's deploy/shop.
func (s fixture) installChart(flags ...string) {
	s.Helper()
	s.kubectl("delete", "-f", app("go-server"))
	must(s.T, "", append([]string{"helm", "install", "shop", chart, "-n", s.namespace, "--wait"}, flags...)...)
	s.awaitRoutes()
}

// watchHandbacks returns a check that rollprobe gave up its fields only when the controller had observed the spec.
// Sooner, the controller may never apply the progress deadline.
func (s fixture) watchHandbacks(name string) (check func()) {
	s.Helper()
	changes, err := kube.AppsV1().Deployments(s.namespace).Watch(s.Context(),
		meta.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: s.field("deploy/"+name, ".metadata.resourceVersion")})
	if err != nil {
		s.Fatal(err)
	}
	var handbacks, early atomic.Int32
	go func() {
		owned := false
		for change := range changes.ResultChan() {
			d, isDeployment := change.Object.(*apps.Deployment)
			if !isDeployment {
				return
			}
			owns := slices.ContainsFunc(d.ManagedFields, func(entry meta.ManagedFieldsEntry) bool { return entry.Manager == "rollprobe" })
			if owned && !owns {
				if handbacks.Add(1); d.Status.ObservedGeneration != d.Generation {
					early.Add(1)
				}
			}
			owned = owns
		}
	}()
	return func() {
		s.Helper()
		if changes.Stop(); handbacks.Load() == 0 || early.Load() > 0 {
			s.Errorf("%d of %d handbacks came before the controller's status, want none of some", early.Load(), handbacks.Load())
		}
	}
}

func TestHelmCanStillChangeWhatRollprobeHasWritten(t *testing.T) {
	t.Parallel()
	const sleepFour, hook = "lifecycle: {preStop: {sleep: {seconds: 4}}}", ".spec.template.spec.containers[0].lifecycle.preStop"
	quick := []string{"deploy/shop", "--from", "local", "--witness", "off", "--baseline-time", "500ms", "--settle-time", "500ms", "--rate", "20"}
	tune := func(s fixture, flags ...string) *process {
		return start(s.T, append(append([]string{binary, "tune", "-n", s.namespace, "--yes", "--try", "preStop=4s"}, quick...), flags...)...)
	}
	for name, change := range map[string]func(fixture){
		"tune":        func(s fixture) { tune(s).exits(0) },
		"tune --keep": func(s fixture) { tune(s, "--keep").exits(0) },
		"tune --restore": func(s fixture) {
			killed := tune(s)
			killed.await("rolling the settings in")
			killed.signal(os.Kill)
			s.tune("deploy/shop", "--restore").exits(0)
		},
		"--patch": func(s fixture) { s.run(append(quick, "--patch", containerPatch("web", sleepFour))...).passes(1) },
		"--apply": func(s fixture) {
			manifests := must(s.T, "", "helm", "template", chart, "--set", "sleep=4,replicas=1,edition=2")
			s.run(append(quick, "--apply", write(s.T, "shop.yaml", manifests))...).passes(1)
		},
		"--set-image, rolled back": func(s fixture) {
			s.run(append(quick, "--set-image", "web="+missingImage, "--stall-timeout", "1s", "--rollback-on-failure")...).gives(report.RolloutFailed)
		},
	} {
		if !full && name != "--patch" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := goServer(t, oneReplica)
			s.installChart("--set", "replicas=1")
			checkHandbacks := s.watchHandbacks("shop")
			change(s)
			checkHandbacks()
			if managers := s.field("deploy/shop", ".metadata.managedFields[*].manager"); strings.Contains(managers, "rollprobe") {
				t.Errorf("managers = %s, want no rollprobe", managers)
			}
			upgrade := func(sleep int) string {
				must(t, "", "helm", "upgrade", "shop", chart, "-n", s.namespace, "--server-side=true",
					"--set", fmt.Sprintf("replicas=1,image=busybox:1.37,edition=3,sleep=%d", sleep))
				return s.field("deploy/shop", hook)
			}
			// Only the owner of a field can remove it.
			if changed, removed := upgrade(7), upgrade(0); changed != `{"sleep":{"seconds":7}}` || removed != "" {
				t.Errorf("Helm made the hook %q and then %q, want 7 s and none", changed, removed)
			}
		})
	}
}
