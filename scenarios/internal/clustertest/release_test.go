package clustertest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

// The release tests compile, which takes every core, so they do that before the parallel tests start.

func TestReleaseArchiveAndImage(t *testing.T) {
	dir := t.TempDir()
	platform := "linux/" + runtime.GOARCH
	must(t, "", "env", "VERSION=v1.2.3", "PLATFORMS="+platform, "AGENTS="+runtime.GOARCH, "scenarios/release/dist", dir)
	must(t, "", "env", "VERSION=v1.2.3", "scenarios/release/image", dir)
	must(t, "", lab, "import", filepath.Join(dir, "rollprobe-image.tar"))
	name := "rollprobe_v1.2.3_linux_" + runtime.GOARCH + ".tar.gz"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, filepath.Join(dir, name)))))
	wantText(t, read(t, filepath.Join(dir, "checksums.txt")), sum+"  "+name)
	wantText(t, read(t, filepath.Join(dir, "rollprobe.yaml")), "sha256: "+sum, "version: v1.2.3")
	must(t, "", "tar", "-xzf", filepath.Join(dir, name), "-C", dir)
	released := filepath.Join(dir, "rollprobe")
	if err := os.Symlink(released, filepath.Join(dir, "kubectl-rollprobe")); err != nil {
		t.Fatal(err)
	}
	plugin := []string{lab, "laptop", "env", "PATH=" + dir + ":" + os.Getenv("PATH"), "kubectl", "rollprobe"}
	wantText(t, must(t, "", append(plugin, "version")...), "v1.2.3")

	runIfFull(t, "as a kubectl plugin", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, oneReplica)
		start(t, append(plugin, s.runArguments("deploy/web")...)...).passes(1)
	})
	runIfFull(t, "as an agent image with no shell", func(t *testing.T) {
		t.Parallel()
		goServer(t, oneReplica).runOutside("deploy/web", "--agent-image", "rollprobe:v1.2.3").passes(1)
	})
	t.Run("as the printed Job under the printed RBAC", func(t *testing.T) {
		t.Parallel()
		s := goServer(t, abrupt)
		s.apply(must(t, "", released, "manifests", "rbac", "deploy/web", "-n", s.namespace) +
			must(t, "", released, "manifests", "job", "deploy/web", "-n", s.namespace, "--rate", "300", "--connections", "new", "-o", "json"))
		if user := s.field("job/rollprobe", ".spec.template.spec.securityContext.runAsUser"); user != "" {
			t.Errorf("runAsUser = %s, which OpenShift would refuse", user)
		}
		s.kubectl("wait", "--for", "condition=Failed", "job/rollprobe", "--timeout", "3m")
		log := s.kubectl("logs", "job/rollprobe")
		start := strings.Index(log, "{\n")
		if start < 0 {
			t.Fatalf("no report is in the Job's log:\n%s", log)
		}
		r := decode[report.Report](t, log[start:])
		// The default role leaves out exec, which a run with an inferred cause points out.
		notes := slices.DeleteFunc(r.Notes, func(note string) bool { return strings.Contains(note, "no permission to create pods/exec") })
		if r.Verdict != report.Fail || r.Findings[0].Cause != "endpoint-race" || r.Load.From != "local" || len(notes) > 0 {
			t.Errorf("want an endpoint race, found from the Job's own pod with no other permission missing:\n%s", log)
		}
	})
}
