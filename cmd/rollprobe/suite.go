package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) suiteCommand() *cobra.Command {
	overrides := scenarios.Default()
	command := &cobra.Command{
		Use:   "suite PATH...",
		Short: "Run scenario files as a CI gate",
		Long: `Run the scenarios in files and folders, one after another. Every file is checked before the first
rollout starts. A flag given here overrides that key in every scenario.`,
		Example: a.examples(`# Check the files, with no cluster
rollprobe suite rollouts/ --dry-run

# Gate a pipeline, and keep what explains a failure
rollprobe suite rollouts/ --yes --junit rollouts.xml --html rollouts.html --record recordings/

# Fail on more drops than the stored results had
rollprobe suite rollouts/ --yes --repeat 3 --baseline baseline.json`),
		Args:   arguments(1, -1, "scenario files or folders"),
		PreRun: a.protectCleanUp,
		RunE: func(command *cobra.Command, paths []string) error {
			all, err := readScenarios(paths, command.Flags(), &overrides)
			switch {
			case err != nil:
				return err
			case len(all) > 1 && overrides.Outputs.WritePatch != "":
				return errors.New("--write-patch takes the patch of one workload: give each scenario a writePatch key of its own")
			case a.dryRun:
				return a.listScenarios(all)
			}
			return a.runSuite(command.Context(), all, overrides.Outputs)
		},
	}
	a.addFlags(command, overrides.RunFlags()...)
	a.addControlFlags(command, "check the files and list the scenarios, with no cluster")
	return command
}

func readScenarios(paths []string, flags *pflag.FlagSet, overrides *scenarios.Scenario) ([]*scenarios.Scenario, error) {
	// --body and --targets may name files in a folder of scenarios, which must not be read as scenarios.
	defaults, outputs := scenarios.Default(), overrides.Outputs
	defaults.Body, defaults.Targets = overrides.Body, overrides.Targets
	all, err := scenarios.ReadWith(defaults, paths...)
	if err != nil {
		return nil, err
	}
	ofWholeSuite := outputs.Flags()
	for _, s := range all {
		if err := cmp.Or(override(s, flags, ofWholeSuite), s.Check()); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		}
		paths = append(paths, s.Files()...)
	}
	return all, outputs.Check("", paths...)
}

// override applies the given flags to s, except for those in except, which may be nil.
func override(s *scenarios.Scenario, given, except *pflag.FlagSet) (err error) {
	given.Visit(func(flag *pflag.Flag) {
		if err == nil && (except == nil || except.Lookup(flag.Name) == nil) {
			err = s.Override(flag)
		}
	})
	return err
}

func describeScenario(s *scenarios.Scenario) string {
	text := fmt.Sprintf("%s: roll %s", s.Name, s.Workload)
	if s.Repeat > 1 {
		text += fmt.Sprintf(" %d times", s.Repeat)
	}
	if len(s.Setup.Manifests) > 0 {
		text += " in a throw-away namespace"
	}
	return text + fmt.Sprintf(", at %g requests a second", s.Rate)
}

func (a *app) listScenarios(all []*scenarios.Scenario) error {
	if a.format == "json" {
		described := make([]map[string]any, len(all))
		for i, s := range all {
			described[i] = s.Settings()
		}
		return json.NewEncoder(a.out).Encode(map[string]any{"version": 1, "scenarios": described})
	}
	for _, s := range all {
		if _, err := fmt.Fprintln(a.out, report.Plain(describeScenario(s))); err != nil {
			return err
		}
	}
	a.say("The files are in order. No cluster was asked.")
	return nil
}

func (a *app) runSuite(ctx context.Context, all []*scenarios.Scenario, outputs scenarios.Outputs) error {
	if err := outputs.CheckRoom(""); err != nil {
		return err
	}
	runner := a.newRunner(true)
	for _, s := range all {
		plan, err := runner.Prepare(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Source, err)
		}
		view := viewOf(plan, 1, a.err)
		if view.Witness != "" {
			view.Action += "; " + view.Witness
		}
		a.say("%s (context %s, namespace %s; cluster %s, user %s; %s)",
			describeScenario(s), view.Context, view.Namespace, view.Cluster, view.User, view.Action)
	}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	suite, err := runner.Run(ctx, all)
	if a.progress.clear(); err != nil {
		return err
	}
	a.say("")
	a.conclude(suite.Verdict, outputs.Write("", suite), a.print(suite))
	return nil
}
