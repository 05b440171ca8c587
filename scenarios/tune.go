package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/tuning"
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
	f.StringSliceVar(&t.Settings, "settings", t.Settings, "the `list` of what may be changed: "+strings.Join(tuning.SettingNames, ", ")+" (default all)")
	f.StringArrayVar(&t.Try, "try", t.Try, "compare your own values, as `SETTING=A,B`, in place of the search; repeatable")
	f.Var(countValue(&t.MaxTrials), "max-trials", "how many rollouts may be measured")
	f.Var(durationValue(&t.MaxTime), "max-time", "how long the trials may take")
	f.Var(countValue(&t.Confirm), "confirm", "how many clean rollouts in a row prove the result")
	f.Var(shareValue(&t.Margin), "margin", "what to add to the shortest clean sleep, and at least 1s unless it is 0")
	f.BoolVar(&t.Keep, "keep", t.Keep, "leave the proven settings on the workload")
	t.rolloutFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "duration" {
			f.AddFlag(flag)
		}
	})
	return []FlagGroup{{"Tuning", f}, {"Target", t.FlagsOf("target")}, {"Load", t.loadFlags()}, {"Agent", t.agentFlags()}}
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
	case t.given("trigger") != nil || t.Setup.Manifests != nil:
		return errors.New("tuning restarts a workload that is already deployed: drop the trigger and the manifests")
	}
	return nil
}

// Tuning is a search that has been checked against the cluster, and has changed nothing yet.
type Tuning struct {
	Plan *probe.Plan
	// Warnings name the controllers that may undo or disturb its changes.
	Warnings []string
	// MostRollouts is how many rollouts it may cause: two for each trial, and one to put the workload back.
	MostRollouts int
	// Restore is the command that puts the workload back if this process is killed.
	Restore string

	run func(context.Context) (*report.Tuning, error)
}

// Prepare checks the tuning against the cluster, and changes nothing.
func (t *Tuner) Prepare(ctx context.Context, runner *Runner) (*Tuning, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	search := tuning.Search{Settings: t.Settings, MaxTrials: t.MaxTrials, Confirm: t.Confirm, MaxTime: t.MaxTime, Margin: t.Margin, Keep: t.Keep}
	if err := search.Parse(t.Try); err != nil {
		return nil, err
	}
	plan, err := runner.Prepare(ctx, &t.Scenario)
	if err != nil {
		return nil, err
	}
	session, err := plan.Loan(ctx)
	if err == nil {
		err = search.Prepare(plan, session, parseDuration)
	}
	if err != nil {
		return nil, err
	}
	scenario := t.Scenario
	runTrial := func(ctx context.Context, name string, applySettings func() error) (*report.Report, error) {
		trial := scenario
		if trial.Name = name; runner.Begin != nil {
			runner.Begin(&trial, 1)
		}
		if err := applySettings(); err != nil {
			return nil, err
		}
		return runner.measure(ctx, session.Cluster, trial.Options, nil, session.Verify)
	}
	return &Tuning{
		Plan: plan, Warnings: session.Warnings, MostRollouts: search.MostRollouts(), Restore: session.Restore,
		run: func(ctx context.Context) (*report.Tuning, error) { return search.Run(ctx, runTrial, runner.Progress) },
	}, nil
}

// Run makes the trials, and then puts the workload back. An error means that it was not changed.
func (t *Tuning) Run(ctx context.Context) (*report.Tuning, error) { return t.run(ctx) }
