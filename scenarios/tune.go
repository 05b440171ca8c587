package scenarios

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// Tuner searches for the smallest change to a workload that ends its drops, and proves it.
// Start from DefaultTuner.
type Tuner struct {
	// Scenario says how each trial is measured. Its trigger is always a restart.
	Scenario
	// Settings limits what may be changed. It is empty for no limit.
	Settings []string
	// Try, as SETTING=VALUE,VALUE, replaces the search with every combination of the values.
	Try                []string
	MaxTrials, Confirm int
	MaxTime            time.Duration
	// Margin is the share added to the shortest clean sleep.
	Margin float64
	// Keep leaves the settings on the workload after a pass.
	Keep bool
}

// DefaultTuner returns a tuner with every flag's default.
func DefaultTuner() Tuner {
	return Tuner{Scenario: Default(), MaxTrials: 12, Confirm: 3, MaxTime: time.Hour, Margin: 0.25}
}

// Flags binds the flags of tune to t.
func (t *Tuner) Flags() []FlagGroup {
	f := newFlagSet()
	f.StringSliceVar(&t.Settings, "settings", t.Settings, "the `list` of what may be changed: "+strings.Join(settingNames, ", ")+" (default all)")
	f.StringArrayVar(&t.Try, "try", t.Try, "compare your own values, as `SETTING=A,B`, in place of the search; repeatable")
	f.Var((*countValue)(&t.MaxTrials), "max-trials", "how many rollouts may be measured")
	f.Var((*durationValue)(&t.MaxTime), "max-time", "how long the trials may take")
	f.Var((*countValue)(&t.Confirm), "confirm", "how many clean rollouts in a row prove the result")
	f.Var((*shareValue)(&t.Margin), "margin", "what to add to the shortest clean sleep, and at least 1s unless it is 0")
	f.BoolVar(&t.Keep, "keep", t.Keep, "leave the proven settings on the workload")
	t.rolloutFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "duration" {
			f.AddFlag(flag)
		}
	})
	return []FlagGroup{{"Tuning", f}, {"Target", t.targetFlags()}, {"Load", t.loadFlags()}, {"Agent", t.agentFlags()}}
}

func (t *Tuner) check() error {
	const mostTrials = 100
	switch {
	case t.MaxTrials < 1 || t.MaxTrials > mostTrials:
		return fmt.Errorf("--max-trials cannot be %d: give 1 to %d", t.MaxTrials, mostTrials)
	case t.Confirm < 1 || t.Confirm >= t.MaxTrials && len(t.Try) == 0:
		return fmt.Errorf("--confirm cannot be %d: give 1 or more, and fewer than --max-trials", t.Confirm)
	case t.MaxTime <= 0:
		return errors.New("--max-time must be positive: give a length such as 30m")
	case !(t.Margin >= 0 && t.Margin <= 10):
		return errors.New("--margin is a share of the sleep: give one such as 25%")
	case t.SetImage != nil || t.Patch != "" || t.Apply != "" || t.Exec != "" || t.NoTrigger || t.Setup.Manifests != nil:
		return errors.New("tuning restarts a workload that is already deployed: drop the trigger and the manifests")
	}
	for _, name := range t.Settings {
		if _, err := settingNamed(name); err != nil {
			return fmt.Errorf("--settings %w", err)
		}
	}
	return nil
}

// Tuning is a search that has been checked against the cluster, and has changed nothing yet.
type Tuning struct {
	Plan *probe.Plan
	// Warnings name the controllers that would work against it.
	Warnings []string
	// MostRollouts is how many it may cause. A change is rolled in before it is measured, and at the end rolled out again.
	MostRollouts int
	// Restore is the command that puts the workload back if this process is killed.
	Restore string

	tuner  Tuner
	runner *Runner
	loan   *probe.Loan
	tries  []candidate
}

// Prepare checks the tuning against the cluster, and changes nothing.
func (t *Tuner) Prepare(ctx context.Context, runner *Runner) (*Tuning, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	values, err := parseTries(t.Try, t.MaxTrials)
	if err != nil {
		return nil, err
	}
	plan, err := runner.Prepare(ctx, &t.Scenario)
	if err != nil {
		return nil, err
	}
	loan, err := plan.Loan(ctx)
	if err != nil {
		return nil, err
	}
	tuning := &Tuning{Plan: plan, Warnings: loan.Warnings, MostRollouts: 2*t.MaxTrials + 1, Restore: loan.Restore, tuner: *t, runner: runner, loan: loan}
	for _, choice := range values {
		c, err := choice.candidate(plan)
		if err == nil {
			_, err = loan.Patch(c.Settings)
		}
		if err != nil {
			return nil, fmt.Errorf("--try: %w", err)
		}
		tuning.tries, tuning.MostRollouts = append(tuning.tries, c), 2*len(values)+1
	}
	return tuning, nil
}

// Run makes the trials, and then puts the workload back. An error means that it was not changed.
func (t *Tuning) Run(ctx context.Context) (*report.Tuning, error) {
	if err := t.loan.Begin(ctx); err != nil {
		return nil, err
	}
	w := t.Plan.Header.Workload
	result := &report.Tuning{
		Version: 1, Trials: []report.Trial{}, Patch: map[string]any{},
		Workload: &report.Workload{Context: w.Context, Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Trigger: w.Trigger},
	}
	s := &search{Tuner: &t.tuner, pod: t.Plan.Pod, status: t.Plan.Status, result: result, patch: t.loan.Patch}
	trials, cancel := context.WithTimeoutCause(ctx, t.tuner.MaxTime, fmt.Errorf("--max-time of %s ran out", t.tuner.MaxTime))
	defer cancel()
	s.measure = func(c candidate) (*report.Report, error) { return t.measure(trials, c, result) }
	best := s.run(t.tries)

	keep := t.tuner.Keep && result.Verdict == report.Pass && len(result.Patch) > 0
	if keep {
		// With --try, the best settings need not be the last.
		rolled, err := t.loan.Set(ctx, best.Settings, t.runner.Progress)
		keep, result.Rollouts = err == nil, result.Rollouts+oneIf(rolled)
	}
	rolled, err := t.loan.End(ctx, keep, t.runner.Progress)
	result.Rollouts += oneIf(rolled)
	switch {
	case err != nil:
		result.Verdict, result.Left = report.Inconclusive, err.Error()
	case keep:
		result.Left = result.Workload.String() + " has the patch now: put it into its manifest too."
	case s.edited:
		result.Left = result.Workload.String() + " has its own settings back, and the other edit is kept."
	default:
		result.Left = result.Workload.String() + " is as it was found."
	}
	return result, nil
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// measure rolls the settings in with no load, as a rollout stops pods of the old template, and judges them on a restart.
func (t *Tuning) measure(ctx context.Context, c candidate, result *report.Tuning) (run *report.Report, err error) {
	defer func() {
		if ctx.Err() != nil {
			run, err = nil, context.Cause(ctx)
		}
	}()
	scenario := t.tuner.Scenario
	scenario.Name = fmt.Sprintf("trial %d: %s", len(result.Trials)+1, c.describe())
	if t.runner.Begin != nil {
		t.runner.Begin(&scenario, 1)
	}
	rolled, err := t.loan.Set(ctx, c.Settings, t.runner.Progress)
	if result.Rollouts += oneIf(rolled); err != nil {
		return nil, errors.Join(t.loan.Verify(ctx), err)
	}
	plan, err := probe.Prepare(ctx, t.loan.Cluster, scenario.Options, nil)
	if err != nil {
		return nil, err
	}
	if run, err = t.runner.measure(ctx, plan, func() error { return t.loan.Verify(ctx) }); err != nil {
		return nil, err
	}
	result.Rollouts += oneIf(slices.ContainsFunc(run.Phases, func(p report.Phase) bool { return p.Name == recording.ScaleUp }))
	return run, t.loan.Verify(ctx)
}

// shareValue is a share of something, as 0.25 or 25%.
type shareValue float64

func (v *shareValue) Type() string   { return "ratio" }
func (v *shareValue) String() string { return fmt.Sprintf("%g%%", 100*float64(*v)) }

func (v *shareValue) Set(text string) error {
	share, err := parseRatio(text)
	*v = shareValue(share)
	return err
}
