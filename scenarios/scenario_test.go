package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/report"
)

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

func TestBaselineTakesOnlyTheScenariosOwnFinishedRuns(t *testing.T) {
	t.Parallel()
	dir := saveFiles(t, "base.json", jsonOf(t, suiteOf(
		storedRun(1, "slow", "web", report.Pass), storedRun(2, "slow", "web", report.Fail), storedRun(3, "slow", "web", report.Inconclusive),
		storedRun(4, "", "web", report.Pass), storedRun(5, "api", "api", report.Pass), storedRun(6, "stalled", "web", report.RolloutFailed),
		storedRun(7, "one", "db", report.Pass), storedRun(8, "two", "db", report.Pass))))
	for _, test := range []struct {
		name, workload string
		want           []int64
	}{
		{"slow", "web", []int64{1, 2}}, {"", "web", []int64{4}}, {"new", "web", []int64{4}}, {"", "api", []int64{5}},
		{"renamed", "api", nil}, {"stalled", "web", nil}, {"", "db", nil}, {"", "other", nil},
	} {
		s := Default()
		s.Name, s.Workload, s.Dir, s.Baseline = test.name, "deploy/"+test.workload, dir, "base.json"
		if runs, err := s.baselineRuns(); !cmp.Equal(test.want, secondsOf(runs)) || (err != nil) != (test.want == nil) {
			t.Errorf("%+v: got %v, %v", test, secondsOf(runs), err)
		}
	}
}
