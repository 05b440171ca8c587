package tuning

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// fakeWorkload is the Session of a search, and runs its trials.
type fakeWorkload struct {
	Search
	plan probe.Plan
	try  []string
	// outcome gives the report of each trial, counted from 0.
	outcome func(ctx context.Context, trial int) (*report.Report, error)
	// These are returned by the methods of the same names.
	beginErr, patchErr, setErr, verifyErr, endErr error

	// current is what the workload has now, and last is what Set was last given.
	current, last probe.Settings
	names         []string
	ended         bool
}

// newWorkload returns one whose routes outlive a pod's deletion by each of lags in turn, and then by the last.
// A trial passes if the preStop sleep is longer than that.
func newWorkload(lags ...float64) *fakeWorkload {
	w := &fakeWorkload{Search: Search{MaxTrials: 12, Confirm: 3, MaxTime: time.Hour, Margin: 0.25}}
	w.plan.Header.Workload = &recording.Workload{Kind: "Deployment", Name: "web"}
	w.plan.Pod = recording.PodSpec{Port: 80, Grace: 30 * time.Second, Containers: []recording.ContainerSpec{{Name: "app"}}}
	w.outcome = func(_ context.Context, trial int) (*report.Report, error) {
		lag := lags[min(trial, len(lags)-1)]
		if float64(w.current.Sleeps["app"]) > lag {
			return &report.Report{Verdict: report.Pass}, nil
		}
		return failure(report.Finding{Cause: "endpoint-race", Outlast: lag, Sleeps: map[string]int{"app": int(math.Ceil(2*lag)) + 1}}), nil
	}
	return w
}

func failure(findings ...report.Finding) *report.Report {
	return &report.Report{Verdict: report.Fail, Findings: findings}
}

// gives makes the trials give these reports in turn, and then pass.
func (w *fakeWorkload) gives(runs ...*report.Report) {
	w.outcome = func(_ context.Context, trial int) (*report.Report, error) {
		if trial < len(runs) {
			return runs[trial], nil
		}
		return &report.Report{Verdict: report.Pass}, nil
	}
}

func (w *fakeWorkload) Begin(context.Context) error  { return w.beginErr }
func (w *fakeWorkload) Verify(context.Context) error { return w.verifyErr }

func (w *fakeWorkload) Patch(s probe.Settings) (map[string]any, error) {
	patch := object{}
	if s.Sleeps != nil {
		patch["sleep"] = s.Sleeps["app"]
	}
	for _, p := range s.Patches {
		patch[fmt.Sprint(p)] = true
	}
	return patch, w.patchErr
}

func (w *fakeWorkload) Set(_ context.Context, s probe.Settings, _ func(probe.Progress)) (bool, error) {
	if w.setErr != nil {
		return false, w.setErr
	}
	rolled := fmt.Sprint(s) != fmt.Sprint(w.current)
	w.current, w.last = s, s
	return rolled, nil
}

func (w *fakeWorkload) End(_ context.Context, keep bool, _ func(probe.Progress)) (rolled bool, err error) {
	if w.ended = true; !keep && w.endErr == nil {
		rolled, w.current = w.changed(), probe.Settings{}
	}
	return rolled, w.endErr
}

func (w *fakeWorkload) changed() bool { return len(w.current.Sleeps)+len(w.current.Patches) > 0 }

func (w *fakeWorkload) runTrial(ctx context.Context, name string, applySettings func() error) (*report.Report, error) {
	w.names = append(w.names, name)
	if err := applySettings(); err != nil {
		return nil, err
	}
	run, err := w.outcome(ctx, len(w.names)-1)
	if err == nil && run.Reason != recording.DeadBaseline {
		run.Phases = make([]report.Phase, 1)
		run.Phases[0].Name = recording.ScaleUp
	}
	return run, err
}

func (w *fakeWorkload) prepare() error {
	if err := w.Parse(w.try); err != nil {
		return err
	}
	return w.Prepare(&w.plan, w, time.ParseDuration)
}

// tune runs the search, and checks what must hold after every one.
func (w *fakeWorkload) tune(ctx context.Context, t *testing.T) *report.Tuning {
	t.Helper()
	if err := w.prepare(); err != nil {
		t.Fatal(err)
	}
	result, err := w.Run(ctx, w.runTrial, nil)
	if err != nil {
		t.Fatal(err)
	}
	if !w.ended || result.Rollouts > w.MostRollouts() || len(result.Trials) > w.MaxTrials {
		t.Errorf("the session has ended: %t, after %d rollouts and %d trials", w.ended, result.Rollouts, len(result.Trials))
	}
	return result
}

func purposes(result *report.Tuning) string {
	var all []string
	for _, trial := range result.Trials {
		all = append(all, trial.Purpose)
	}
	return strings.Join(all, " ")
}

func wantResult(t *testing.T, result *report.Tuning, verdict report.Verdict, trials, summary string) {
	t.Helper()
	if result.Verdict != verdict || purposes(result) != trials || !strings.Contains(result.Summary, summary) {
		t.Errorf("got %s after %q: %s\nwant %s after %q, with %q", result.Verdict, purposes(result), result.Summary, verdict, trials, summary)
	}
}
