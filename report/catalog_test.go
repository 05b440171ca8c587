package report_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// The recordings are of the catalog on the lab ('make recordings'). Each file's name starts with what it must show.

func catalogReport(t *testing.T, path string) *report.Report {
	t.Helper()
	header, facts, requests := readCatalog(t, path)
	return analyze(t, header, facts, requests)
}

func readCatalog(t *testing.T, path string) (recording.Header, []recording.Fact, []recording.Request) {
	t.Helper()
	rec, err := recording.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer rec.Close()
	var requests []recording.Request
	if err := rec.EachRequest(func(r recording.Request) { requests = append(requests, r) }); err != nil {
		t.Fatal(err)
	}
	// Hide the names of the run and its images, so that the analysis cannot depend on them.
	rec.Header.Name = ""
	for _, fact := range rec.Facts {
		for i := 0; fact.Pod != nil && fact.Pod.Spec != nil && i < len(fact.Pod.Spec.Containers); i++ {
			fact.Pod.Spec.Containers[i].Image = "other"
		}
	}
	return rec.Header, rec.Facts, requests
}

// In each of these recordings, made through nginx, an old pod stops well after its endpoint was removed,
// while another pod is causing errors.
func TestAStopAmidOtherErrorsIsNoRace(t *testing.T) {
	t.Parallel()
	for file, cause := range map[string]string{
		"slow-start": "not-ready", "warm-up": "not-ready", "rejecting": "rejects-while-draining", "killed": "grace-exceeded",
	} {
		t.Run(file, func(t *testing.T) {
			wantCauses(t, catalogReport(t, "testdata/coincidence/"+file+".rec"), cause)
		})
	}
}

func TestRecordingsOfTheCatalog(t *testing.T) {
	t.Parallel()
	// wrong lists, by cause, the advice that does not help.
	wrong := map[string][]string{
		"endpoint-race": {"maxUnavailable", "SIGTERM", "minReadySeconds"}, "keepalive-cut": {"preStop", "grace period"},
		"not-ready": {"minReadySeconds"}, "in-flight-cut": {"maxUnavailable"},
	}
	for _, cause := range report.Causes() {
		paths, _ := filepath.Glob("testdata/catalog/" + cause + "-*broken.rec")
		if len(paths) == 0 {
			t.Errorf("there is no recording of %s", cause)
		}
		for _, path := range paths {
			r := catalogReport(t, path)
			if r.Verdict != report.Fail || r.Findings[0].Cause != cause {
				t.Errorf("%s: verdict %s with causes %v", path, r.Verdict, causesOf(r))
				continue
			}
			fix := r.Findings[0].Fix
			if slices.ContainsFunc(append(wrong[cause], "PodDisruptionBudget"), func(advice string) bool { return strings.Contains(fix, advice) }) {
				t.Errorf("%s: the fix has wrong advice: %s", path, fix)
			}
			var text strings.Builder
			_ = r.WriteText(&text, false)
			for line := range strings.Lines(text.String()) {
				if utf8.RuneCountInString(line) > 101 || strings.Contains(line, "%!") {
					t.Errorf("%s: bad line %q", path, line)
				}
			}
		}
	}
}

func TestRecordingsOfStalls(t *testing.T) {
	t.Parallel()
	for reason := range strings.FieldsSeq("image-pull crash-loop never-ready unschedulable quota paused progress-deadline timeout") {
		r := catalogReport(t, "testdata/catalog/stall-"+reason+".rec")
		if r.Verdict != report.RolloutFailed || r.Rollout.Reason != reason || r.Rollout.Message == "" {
			t.Errorf("%s: verdict %s with rollout %+v", reason, r.Verdict, *r.Rollout)
		}
	}
}

func TestPHPAdviceRestsOnEvidence(t *testing.T) {
	t.Parallel()
	fix := catalogReport(t, "testdata/catalog/in-flight-cut-broken.rec").Findings[0].Fix
	if !strings.Contains(fix, "SIGQUIT") || !strings.Contains(fix, "process_control_timeout") {
		t.Errorf("fix = %q, want php-fpm's specifics", fix)
	}
	if fix := catalogReport(t, "testdata/catalog/keepalive-cut-broken.rec").Findings[0].Fix; strings.Contains(fix, "php") {
		t.Errorf("fix = %q for a Go server", fix)
	}
}

func TestEveryCauseIsDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(report.Causes(), recording.StallReasons()...) {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("docs/causes.md does not explain %s", name)
		}
	}
}

func catalogFiles(t *testing.T) []string {
	t.Helper()
	files, _ := filepath.Glob("testdata/catalog/*broken.rec")
	if len(files) == 0 {
		t.Fatal("there are no recordings")
	}
	return files
}
