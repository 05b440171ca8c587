package tuning

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func TestHowTheWorkloadIsLeft(t *testing.T) {
	const proof = "measure fix trim confirm confirm confirm"
	// during calls change while a trial, counted from 0, is being measured.
	during := func(w *fakeWorkload, when int, change func()) {
		outcome := w.outcome
		w.outcome = func(ctx context.Context, trial int) (*report.Report, error) {
			if trial == when {
				change()
			}
			return outcome(ctx, trial)
		}
	}
	for name, c := range map[string]struct {
		change                func(*fakeWorkload)
		verdict               report.Verdict
		trials, summary, left string
		// sleep is the one that the workload has in the end.
		sleep int
	}{
		"by default":         {func(*fakeWorkload) {}, report.Pass, proof, "", "is as it was found", 0},
		"keep":               {func(w *fakeWorkload) { w.Keep = true }, report.Pass, proof, "", "has the patch now", 8},
		"keep, but unproven": {func(w *fakeWorkload) { w.Keep, w.MaxTrials = true, 4 }, report.Inconclusive, "measure fix confirm confirm", "raise --max-trials", "as it was found", 0},
		"keep, but no patch": {func(w *fakeWorkload) { w.Keep = true; w.gives() }, report.Pass, "measure confirm confirm confirm", "", "as it was found", 0},
		"keep the first clean try": {func(w *fakeWorkload) { w.Keep, w.try = true, []string{"preStop=7s,9s"} },
			report.Pass, "try try", "", "has the patch now", 7},
		"keep, but it cannot be applied": {func(w *fakeWorkload) {
			w.Keep, w.try = true, []string{"preStop=7s,9s"}
			during(w, 1, func() { w.setErr = errors.New("forbidden") })
		}, report.Pass, "try try", "", "as it was found", 0},
		"it cannot be put back": {func(w *fakeWorkload) { w.endErr = errors.New("it still has trial settings") },
			report.Inconclusive, proof, "", "still has trial settings", 8},
		"an edit during a trial": {func(w *fakeWorkload) { during(w, 1, func() { w.verifyErr = probe.ErrEdited }) },
			report.Inconclusive, "measure", "Someone else changed deployment/web", "the other edit is kept", 0},
		"an edit that makes applying fail": {func(w *fakeWorkload) { w.setErr, w.verifyErr = errors.New("conflict"), probe.ErrEdited },
			report.Inconclusive, "", "Someone else changed", "the other edit is kept", 0},
		"settings that stall": {func(w *fakeWorkload) { during(w, 1, func() { w.setErr = errors.New("a pod is not ready") }) },
			report.Inconclusive, "measure fix", "The tuning stopped: a pod is not ready.", "as it was found", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(5.9)
			c.change(w)
			result := w.tune(t.Context(), t)
			if wantResult(t, result, c.verdict, c.trials, c.summary); !strings.Contains(result.Left, c.left) || w.current.Sleeps["app"] != c.sleep {
				t.Errorf("it is left with %v and says %q, want a sleep of %d s and %q", w.current, result.Left, c.sleep, c.left)
			}
		})
	}
}

func TestTheTimeLimitOrAnInterruptCutsATrialShort(t *testing.T) {
	for want, interruptAfter := range map[string]time.Duration{"--max-time of 1h0m0s ran out": 2 * time.Hour, "it was interrupted": time.Hour - time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer time.AfterFunc(interruptAfter, interrupt).Stop()
			w, began := newWorkload(5.9), time.Now()
			outcome := w.outcome
			w.Keep, w.outcome = true, func(ctx context.Context, trial int) (*report.Report, error) {
				select {
				case <-time.After(25 * time.Minute):
				case <-ctx.Done(): // a real run also gives a report when it is cut short
				}
				return outcome(ctx, trial)
			}
			result := w.tune(ctx, t)
			if wantResult(t, result, report.Inconclusive, "measure fix", want); w.changed() || time.Since(began) > w.MaxTime {
				t.Errorf("after %s it is left with %v", time.Since(began), w.current)
			}
		})
	}
}

func TestNothingIsDoneIfTheSessionCannotBegin(t *testing.T) {
	w := newWorkload(1)
	w.beginErr = errors.New("locked")
	if err := w.prepare(); err != nil {
		t.Fatal(err)
	}
	if _, err := w.Run(t.Context(), w.runTrial, nil); !errors.Is(err, w.beginErr) || len(w.names) > 0 || w.ended {
		t.Errorf("got %v after the trials %q, and the session was ended: %t", err, w.names, w.ended)
	}
}

func TestEveryRolloutIsCounted(t *testing.T) {
	// There are six restarts, three changes of the sleep, and the return to the workload's own settings.
	if got := newWorkload(5.9).tune(t.Context(), t).Rollouts; got != 10 {
		t.Errorf("got %d rollouts, want 10", got)
	}
	w := newWorkload()
	w.gives(&report.Report{Verdict: report.Inconclusive, Reason: recording.DeadBaseline})
	if got := w.tune(t.Context(), t).Rollouts; got != 0 {
		t.Errorf("got %d rollouts, want none from a trial that triggered nothing", got)
	}
}
