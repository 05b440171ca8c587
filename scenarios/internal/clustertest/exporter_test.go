package clustertest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

const web = `workload="deployment/web"`

var counterName = regexp.MustCompile(`^rollprobe_\w+_(total|count|sum|bucket){`)

// wantNoCounterLower compares two scrapes.
func wantNoCounterLower(t *testing.T, before, after scrape) {
	t.Helper()
	now := after.series()
	for series, was := range before.series() {
		if is, found := now[series]; counterName.MatchString(series) && (!found || is < was) {
			t.Errorf("%s went from %v to %v", series, was, is)
		}
	}
}

func TestExporterFindsAWorkloadByLabelAndDrillsIt(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	arguments := []string{"--selector", "team=shop", "--drill", "@every 4s"}
	start(t, append([]string{binary, "export", "-n", s.namespace, "--from", "local"}, arguments...)...).refuses("--yes")
	start(t, lab, "laptop", binary, "export", "-n", s.namespace, "deploy/web").refuses("manifests exporter", "--from local")

	start(t, binary, "export", "-n", s.namespace, "--from", "local", "-l", "team=shop", "--dry-run").refuses("no workload", "team=shop")
	start(t, binary, "export", "-n", "a,b", "--from", "local", "-l", "app", "--dry-run").refuses("cannot be a namespace")

	// The path's query goes through a Secret, and must arrive as it was typed.
	e := s.deployExporter(append(arguments, "--baseline-time", "2s", "--path", "/a$(b)?key=hush", "-H", "Authorization: hush")...)
	if printed := s.kubectl("get", "deploy,configmap", "-o", "yaml"); strings.Contains(printed, "hush") {
		t.Errorf("a credential is outside the Secret:\n%s", printed)
	}
	wantText(t, e.get(""), "No workload")
	s.kubectl("label", "deploy/web", "team=shop")
	e.reaches(1, "rollprobe_drills_total", web, `result="done"`)
	e.reaches(1, "rollprobe_rollouts_total", web)
	if r, path := e.latest(); r.Verdict != report.Pass || r.Workload.Trigger != "restart" || !strings.HasSuffix(r.Load.URL, "/a$(b)?key=REDACTED") {
		t.Errorf("want a clean restart, got %s", failureSummary(e.get(path+"report.json")))
	}
}
