// Package tuning searches for the smallest change to a workload's rollout settings that ends its drops.
// It reaches the cluster only through a Session and a TrialFunc.
package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// Session changes a workload's settings and puts them back. *probe.Loan implements it, and documents the methods.
type Session interface {
	Begin(context.Context) error
	Patch(probe.Settings) (map[string]any, error)
	Set(context.Context, probe.Settings, func(probe.Progress)) (rolled bool, err error)
	Verify(context.Context) error
	End(ctx context.Context, keep bool, progress func(probe.Progress)) (rolled bool, err error)
}

// TrialFunc runs one trial: it announces the name, calls applySettings, and measures a restart under load.
type TrialFunc func(ctx context.Context, name string, applySettings func() error) (*report.Report, error)

// Search is one tuning. Its exported fields are those of scenarios.Tuner. Call Parse, Prepare and Run, in that order.
type Search struct {
	Settings           []string
	MaxTrials, Confirm int
	MaxTime            time.Duration
	Margin             float64
	Keep               bool

	combinations []combination
	tries        []candidate
	plan         *probe.Plan
	session      Session
	runTrial     TrialFunc
	progress     func(probe.Progress)
	result       *report.Tuning
	// outlast is the longest that a request needed a pod after the pod's deletion, in seconds.
	outlast float64
	// edited is set when someone else has changed the workload.
	edited bool
	// doubt says why the load of a trial that passed may not have reached the pods.
	doubt string
}

// Parse checks the names in Settings, and reads the arguments of --try.
func (s *Search) Parse(try []string) (err error) {
	s.Settings = slices.Clone(s.Settings)
	for i, name := range s.Settings {
		if s.Settings[i], err = settingNamed(name); err != nil {
			return fmt.Errorf("--settings %w", err)
		}
	}
	s.combinations, err = parseTries(try, s.MaxTrials)
	return err
}

// Prepare checks that each combination of --try can be applied to the plan's workload. It changes nothing.
func (s *Search) Prepare(plan *probe.Plan, session Session, parseDuration func(string) (time.Duration, error)) error {
	s.plan, s.session = plan, session
	for _, values := range s.combinations {
		c, err := values.candidate(plan, parseDuration)
		if err == nil {
			_, err = session.Patch(c.Settings)
		}
		if err != nil {
			return fmt.Errorf("--try: %w", err)
		}
		s.tries = append(s.tries, c)
	}
	return nil
}

// MostRollouts counts two for each trial, which applies settings and then restarts, and one to restore the workload.
func (s *Search) MostRollouts() int { return 2*cmp.Or(len(s.tries), s.MaxTrials) + 1 }

// Run makes the trials, and then puts the workload back. An error means that it was not changed.
func (s Search) Run(ctx context.Context, runTrial TrialFunc, progress func(probe.Progress)) (*report.Tuning, error) {
	if err := s.session.Begin(ctx); err != nil {
		return nil, err
	}
	w := s.plan.Header.Workload
	result := &report.Tuning{
		APIVersion: w.DescribeKind().APIVersion,
		Version:    1, Trials: []report.Trial{}, Patch: map[string]any{},
		Workload: &report.Workload{Context: w.Context, Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Trigger: w.Trigger},
	}
	s.runTrial, s.progress, s.result = runTrial, progress, result
	trials, cancel := context.WithTimeoutCause(ctx, s.MaxTime, fmt.Errorf("--max-time of %s ran out", s.MaxTime))
	defer cancel()
	best := s.search(trials)

	keep := s.Keep && result.Verdict == report.Pass && len(result.Patch) > 0
	// With --try, the best settings may not be the last that were applied.
	keep = keep && s.countRollout(s.session.Set(ctx, best.Settings, progress)) == nil
	switch err := s.countRollout(s.session.End(ctx, keep, progress)); {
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

// countRollout takes the results of a step that may have rolled the workload, and passes its error on.
func (s *Search) countRollout(rolled bool, err error) error {
	if rolled {
		s.result.Rollouts++
	}
	return err
}

// measure applies the settings with no load, and then measures a restart. The rollout that applies them
// would prove nothing, as the pods that it stops still have the old settings.
func (s *Search) measure(ctx context.Context, c candidate) (*report.Report, error) {
	run, err := s.runTrial(ctx, fmt.Sprintf("trial %d: %s", len(s.result.Trials)+1, c.describe()), func() error {
		if err := s.countRollout(s.session.Set(ctx, c.Settings, s.progress)); err != nil {
			return errors.Join(s.session.Verify(ctx), err)
		}
		return nil
	})
	if err == nil {
		rolled := slices.ContainsFunc(run.Phases, func(p report.Phase) bool { return p.Name == recording.ScaleUp })
		err = s.countRollout(rolled, s.session.Verify(ctx))
	}
	return run, cmp.Or(context.Cause(ctx), err)
}
