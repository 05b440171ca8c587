package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) tuneCommand() *cobra.Command {
	tuner := scenarios.DefaultTuner()
	var restore bool
	command := &cobra.Command{
		Use:   "tune KIND/NAME",
		Short: "Find and prove the change that ends the drops",
		Long: `Measure a rollout, apply the fix of its largest finding, and measure again, until nothing is dropped.
Then trim the fix, add a margin, and confirm it. This restarts the workload many times. It is left
as it was found, unless --keep is given.`,
		Example: a.examples(`# How long should preStop be?
rollprobe tune deploy/web

# Compare values of your own
rollprobe tune deploy/web --try preStop=1s,3s,5s

# Put the workload back after a tuning was killed
rollprobe tune deploy/web --restore`),
		Args: arguments(1, 2, "one workload, such as deploy/web"), ValidArgsFunction: completeKinds,
		PreRun: a.protectCleanUp,
		RunE: func(command *cobra.Command, args []string) error {
			if tuner.Workload = strings.Join(args, "/"); restore {
				return a.restore(command.Context(), tuner.Options)
			}
			return a.tune(command.Context(), &tuner)
		},
	}
	groups := tuner.Flags()
	groups[0].Flags.BoolVar(&restore, "restore", false, "only put back the settings that a killed tuning had saved")
	a.addFlags(command, groups...)
	a.addControlFlags(command, "check the target and permissions, print the plan, and change nothing")
	return command
}

func (a *app) tune(ctx context.Context, tuner *scenarios.Tuner) error {
	tuning, err := tuner.Prepare(ctx, a.newRunner(true))
	if err != nil {
		return err
	}
	view := viewOf(tuning.Plan, 1, a.err)
	view.Action = fmt.Sprintf("change its rollout settings and roll it, %d times at most, then put it back", tuning.MostRollouts)
	if tuner.Keep {
		view.Action += " unless the change is proven"
	}
	view.Notes, view.Risks = append(view.Notes, tuning.Warnings...), nil
	switch {
	case a.dryRun && a.format == "json":
		return json.NewEncoder(a.out).Encode(view)
	case a.dryRun:
		view.write(a.out, true)
		return nil
	}
	view.write(a.err, true)
	if err := a.confirm(ctx); err != nil {
		return err
	}
	a.undoHint.Store(new("To put the workload back, run: " + tuning.Restore))
	a.say("If this process is killed, put the workload back with: %s", tuning.Restore)
	result, err := tuning.Run(ctx)
	if a.progress.clear(); err != nil {
		return err
	}
	a.say("")
	a.conclude(result.Verdict, a.print(result))
	return nil
}

func (a *app) restore(ctx context.Context, options probe.Options) error {
	session, err := probe.Abandoned(ctx, a.cluster(""), options)
	if err != nil {
		return err
	}
	if session == nil {
		a.say("No tuning of %s is unfinished, so there is nothing to restore.", options.Workload)
		return nil
	}
	a.say("In context %s and namespace %s, %s gets back the settings that it had before the tuning (%s).",
		session.Cluster.Context, session.Cluster.Namespace, options.Workload, session.Identity)
	if a.dryRun {
		return nil
	}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	err = session.Reclaim(ctx, a.progress.update)
	if a.progress.clear(); err == nil {
		a.say("It is restored.")
	}
	return err
}
