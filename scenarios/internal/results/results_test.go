package results

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// saveFiles takes names and contents in turn, and returns their folder.
func saveFiles(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

// storedRun makes a run that the tests identify by the second in which it started.
func storedRun(second int64, name, workload string, verdict report.Verdict) *report.Report {
	return &report.Report{Version: 1, Started: time.Unix(second, 0), Name: name, Verdict: verdict, Workload: &report.Workload{Name: workload}}
}

func suiteOf(runs ...*report.Report) *report.Suite {
	return report.NewSuite(report.NewCase("case", runs, report.Expectation{}, nil))
}

func jsonOf(t *testing.T, suite *report.Suite) string {
	var text strings.Builder
	if err := suite.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func secondsOf(runs []*report.Report) (seconds []int64) {
	for _, run := range runs {
		seconds = append(seconds, run.Started.Unix())
	}
	return seconds
}

func TestRead(t *testing.T) {
	t.Parallel()
	var recorded bytes.Buffer
	recording.NewWriter(&recorded, recording.Header{Started: time.Unix(1, 0), Load: recording.Load{Rate: 1}})
	run := func(second int64) *report.Report { return storedRun(second, "", "web", report.Pass) }
	dir := saveFiles(t, "a.rec", recorded.String(), "b.json", jsonOf(t, suiteOf(run(1), run(2))), "notes.txt", "hello",
		"c.json", "\ufeff\r\n"+jsonOf(t, run(3).Alone())+jsonOf(t, run(4).Alone()))
	for name, want := range map[string][]int64{"a.rec": {1}, "b.json": {1, 2}, "c.json": {3, 4}, ".": {1, 2, 3, 4}} {
		runs, err := Read(filepath.Join(dir, name))
		if diff := cmp.Diff(want, secondsOf(runs)); err != nil || diff != "" {
			t.Errorf("%s: got the error %v (-want +got):\n%s", name, err, diff)
		}
	}
	for text, want := range map[string]string{
		`{"version": 2}`: "upgrade it", `{"kind": "Pod"}`: "not rollprobe's results", `{"version": 1,`: "cannot be read", "PASS": "not a rollprobe recording",
	} {
		_, err := Read(saveFiles(t, "a.json", text))
		wantError(t, err, want)
	}
	_, err := Read(t.TempDir())
	wantError(t, err, "holds no .rec or .json")
}

func TestOutputUnderADanglingLinkIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("unmounted/volume", filepath.Join(dir, "artifacts")); err != nil {
		t.Fatal(err)
	}
	wantError(t, Outputs{HTML: "artifacts/new/page.html"}.Check(dir), "--html cannot be written")
}

func TestOutputsAreCheckedWithNoTrace(t *testing.T) {
	dir := saveFiles(t, "run.rec", "kept")
	t.Chdir(dir)
	for want, outputs := range map[string]Outputs{
		"--json would overwrite run.rec": {JSON: "./run.rec"},
		"--junit would overwrite":        {JSON: "out", JUnit: filepath.Join(dir, "out")},
		"--html cannot be written":       {HTML: "run.rec/page.html"},
		"--markdown names the folder":    {Markdown: "new/"},
	} {
		wantError(t, outputs.Check("", "run.rec"), want)
	}
	if err := (Outputs{JSON: "new/deep/out.json"}).Check(""); err != nil {
		t.Error(err)
	}
	if entries, err := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("got %v, %v, want only the file that was there", entries, err)
	}
}

func TestOutputsAreWrittenAsFarAsTheyCanBe(t *testing.T) {
	dir := saveFiles(t, "summary.md", "earlier step\n", "file", "")
	t.Setenv("GITHUB_STEP_SUMMARY", filepath.Join(dir, "summary.md"))
	outputs := Outputs{JSON: "file/out.json", JUnit: "new/out.xml", Markdown: "summary.md"}
	wantError(t, outputs.Write(dir, suiteOf(storedRun(1, "", "web", report.Pass))), "--json was not written")
	for name, start := range map[string]string{"new/out.xml": "<?xml", "summary.md": "earlier step\n"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); !bytes.HasPrefix(got, []byte(start)) || len(got) == len(start) {
			t.Errorf("%s: got %q, %v, want %q and more", name, got, err, start)
		}
	}
}
