package tuning

import (
	"context"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func TestSearch(t *testing.T) {
	asIs := func(*fakeWorkload) {}
	for name, c := range map[string]struct {
		change  func(*fakeWorkload)
		lags    []float64
		verdict report.Verdict
		sleep   int
		trials  string
	}{
		"clean":                      {asIs, []float64{-1}, report.Pass, 0, "measure confirm confirm confirm"},
		"trims and adds a margin":    {asIs, []float64{5.9}, report.Pass, 8, "measure fix trim confirm confirm confirm"},
		"trims upwards":              {asIs, []float64{3.2, 3.2, 5.5}, report.Pass, 8, "measure fix trim trim confirm confirm confirm"},
		"a lucky first run":          {asIs, []float64{-1, 0.9}, report.Pass, 2, "measure confirm fix trim confirm confirm confirm"},
		"a confirmation that fails":  {asIs, []float64{0.9, 0.9, 0.9, 0.9, 3.5}, report.Pass, 5, "measure fix trim confirm confirm fix trim confirm confirm confirm"},
		"no trials to spare":         {func(s *fakeWorkload) { s.MaxTrials = 5 }, []float64{0.9}, report.Pass, 4, "measure fix confirm confirm confirm"},
		"too few trials":             {func(s *fakeWorkload) { s.MaxTrials = 4 }, []float64{0.9}, report.Inconclusive, 4, "measure fix confirm confirm"},
		"a setting that is left out": {func(s *fakeWorkload) { s.Settings = []string{"readinessProbe"} }, []float64{0.9}, report.Fail, 0, "measure"},
		"no margin":                  {func(s *fakeWorkload) { s.Margin = 0 }, []float64{5.9}, report.Pass, 6, "measure fix trim confirm confirm confirm"},
		"an edit by someone else": {func(s *fakeWorkload) {
			s.outcome = func(context.Context, int) (*report.Report, error) { return nil, probe.ErrEdited }
		}, nil, report.Inconclusive, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(c.lags...)
			c.change(w)
			result := w.tune(t.Context(), t)
			wantResult(t, result, c.verdict, c.trials, "")
			if sleep := w.last.Sleeps["app"]; sleep != c.sleep {
				t.Errorf("the last trial had a sleep of %d s, want %d", sleep, c.sleep)
			}
			if sleep, _ := result.Patch["sleep"].(int); result.Verdict != report.Inconclusive && sleep != c.sleep {
				t.Errorf("the patch has a sleep of %d s, want %d", sleep, c.sleep)
			}
			if result.Verdict == report.Inconclusive && len(result.Patch) > 0 {
				t.Errorf("an unproven tuning has the patch %v", result.Patch)
			}
		})
	}
}

func TestWhatTheSearchDoesWithEachReport(t *testing.T) {
	type runs = []*report.Report
	var (
		stale     = report.Finding{Cause: "stale-route"}
		appOnly   = report.Finding{Cause: "keepalive-cut"}
		notReady  = report.Finding{Cause: "not-ready", Patch: object{"containers": []any{object{"readinessProbe": object{"httpGet": object{}}}}}}
		limits    = report.Finding{Cause: "no-endpoints", Patch: object{"rollingUpdate": object{"maxUnavailable": 0}}}
		other     = report.Finding{Cause: "overload", Patch: object{"replicas": 9}}
		longSleep = report.Finding{Cause: "endpoint-race", Sleeps: map[string]int{"app": 28}}
		busy      = &report.Report{Verdict: report.Inconclusive, Reason: recording.RateNotHeld}
	)
	for name, c := range map[string]struct {
		runs            runs
		verdict         report.Verdict
		trials, summary string
		patches         int
	}{
		"nothing to fix":           {nil, report.Pass, "measure confirm", "Nothing needs to change", 0},
		"a busy prober, once":      {runs{busy}, report.Pass, "measure measure confirm", "Nothing needs", 0},
		"a busy prober, twice":     {runs{busy, busy}, report.Inconclusive, "measure measure", "stopped at trial 2", 0},
		"old NAT entries":          {runs{failure(stale)}, report.Pass, "measure measure confirm", "Nothing needs", 0},
		"a stalled rollout":        {runs{{Verdict: report.RolloutFailed, Summary: "Stuck."}}, report.RolloutFailed, "measure", "Stuck.", 0},
		"over budget, no drops":    {runs{{Verdict: report.Fail, Summary: "Too slow."}}, report.Fail, "measure", "Too slow.", 0},
		"only the app can fix it":  {runs{failure(appOnly)}, report.Fail, "measure", "no rollout setting fixes that", 0},
		"a smaller fixable cause":  {runs{failure(appOnly, notReady), failure(appOnly)}, report.Fail, "measure fix", "keepalive-cut", 1},
		"a fix that does not help": {runs{failure(notReady), failure(notReady)}, report.Fail, "measure fix", "not-ready", 1},
		"a fix that is no setting": {runs{failure(other)}, report.Fail, "measure", "not one that tuning may make", 0},
		"the Recreate strategy":    {runs{failure(limits)}, report.Fail, "measure", "does not replace the Recreate", 0},
		"a sleep that needs grace": {runs{failure(longSleep)}, report.Fail, "measure", "changes grace, which --settings leaves out", 0},
		"one fix":                  {runs{failure(notReady)}, report.Pass, "measure fix confirm", "With readiness http, one more", 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload()
			w.Confirm, w.Settings, w.plan.Status.Strategy = 1, []string{"pre-stop", "readinessProbe", "maxUnavailable"}, "Recreate"
			w.gives(c.runs...)
			result := w.tune(t.Context(), t)
			if wantResult(t, result, c.verdict, c.trials, c.summary); len(result.Patch) != c.patches {
				t.Errorf("got the patch %v, want %d changes", result.Patch, c.patches)
			}
		})
	}
}

func TestTriesAreEachMeasuredOnce(t *testing.T) {
	w := newWorkload(2.5)
	w.try = []string{"preStop=1s,3s,5s"}
	wantResult(t, w.tune(t.Context(), t), report.Pass, "try try try", "2 of the 3 settings tried dropped nothing, the first with preStop 3 s")
	if got := strings.Join(w.names, "; "); got != "trial 1: preStop 1 s; trial 2: preStop 3 s; trial 3: preStop 5 s" || w.MostRollouts() != 7 {
		t.Errorf("got the trials %q, and at most %d rollouts", got, w.MostRollouts())
	}

	w = newWorkload()
	w.try = []string{"preStop=1s"}
	w.gives(failure(report.Finding{Cause: "stale-route"}))
	wantResult(t, w.tune(t.Context(), t), report.Fail, "try", "Each of the 1 settings")
}

func TestSummarySaysWhenReachIsOnlyAssumed(t *testing.T) {
	w := newWorkload()
	w.gives(&report.Report{Verdict: report.Pass, Reach: &report.Reach{State: "assumed", Evidence: "No shell."}})
	result := w.tune(t.Context(), t)
	if result.Verdict != report.Pass || !strings.HasPrefix(result.Summary, "Nothing needs to change") ||
		!strings.HasSuffix(result.Summary, "nothing. That the load reached its pods is assumed, not shown. No shell.") {
		t.Errorf("got %s: %s", result.Verdict, result.Summary)
	}
}
