package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func TestCompareSetsRunsSideBySide(t *testing.T) {
	t.Parallel()
	a, b := fakeReport(t, fakerun.Run{Race: true}), fakeReport(t, fakerun.Run{Pods: 4})
	comparison := report.Compare("before.rec", a, "after.rec", b)
	if diff := cmp.Diff([]report.Difference{{Name: "replicas", A: "3", B: "4"}}, comparison.Settings); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}
	dropped := a.Requests.Dropped
	_, markdown := renderMarkdown(t, comparison.WriteMarkdown)
	for _, got := range []string{outputOf(t, textWriter(comparison.WriteText, false)), markdown} {
		wantParts(t, strings.Join(strings.Fields(got), " "), "before.rec", "replicas 3 4", "verdict fail pass", "sent 1,500 1,700 +200",
			fmt.Sprintf("dropped by endpoint-race %d 0 -%[1]d", dropped), "dropped in replace", "latency p99", "rollout time 5.9 s 7.9 s +2 s")
	}
}

func TestCompareSaysWhatItCannotShow(t *testing.T) {
	t.Parallel()
	race := fakeReport(t, fakerun.Run{Race: true})
	for want, other := range map[string]fakerun.Run{"prove nothing": {Cut: true}, "rates differ": {Rate: 50}, "too few": {Race: true}} {
		wantParts(t, report.Compare("a", race, "b", fakeReport(t, other)).Note, want)
	}
	wantParts(t, outputOf(t, textWriter(report.Compare("a", race, "b", race).WriteText, false)), "No recorded setting differs")
}

func TestCompareShowsWhereLongSettingsDiffer(t *testing.T) {
	t.Parallel()
	with := func(hook string) *report.Report {
		return &report.Report{Settings: map[string]string{"preStop": "php: " + hook + strings.Repeat(", sidecar: none", 20)}}
	}
	comparison := report.Compare("a", with("sleep 3s"), "b", with("sleep 9s"))
	wantParts(t, outputOf(t, textWriter(comparison.WriteText, false)), "sleep 3s", "sleep 9s")
	wantParts(t, outputOf(t, comparison.WriteMarkdown), "sleep 3s", "sleep 9s")
}
