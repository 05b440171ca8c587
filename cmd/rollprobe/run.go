package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) runCommand() *cobra.Command {
	scenario := scenarios.Default()
	command := &cobra.Command{
		Use:   "run KIND/NAME",
		Short: "Measure one rollout",
		Long: `Send steady load to a workload's Service, roll the workload, and report each dropped request with
its pod, its cause and the fix. KIND, in any of kubectl's spellings, is one of:
` + strings.Join(probe.WorkloadKinds(), ", ") + ".",
		Example: a.examples(`# Restart a Deployment under load
rollprobe run deploy/web --path /health

# Roll php-fpm, with load through the nginx in front of it
rollprobe run deploy/php --service nginx

# Speak FastCGI to php-fpm itself
rollprobe run deploy/php --script /var/www/html/index.php

# Gate a Helm upgrade in CI
rollprobe run deploy/web --exec 'helm upgrade web ./chart' --yes --junit rollout.xml --html rollout.html`),
		Args:              arguments(1, 2, "one workload, such as deploy/web"),
		ValidArgsFunction: completeKinds,
		PreRun:            a.protectCleanUp,
		RunE: func(command *cobra.Command, args []string) error {
			scenario.Workload = strings.Join(args, "/")
			return a.run(command.Context(), &scenario)
		},
	}
	a.addFlags(command, scenario.RunFlags()...)
	a.addControlFlags(command, "check the target, permissions and spec, print the plan, and change nothing")
	return command
}

func (a *app) loadCommand() *cobra.Command {
	scenario := scenarios.Default()
	command := &cobra.Command{
		Use:   "load URL",
		Short: "Send load only, with no cluster",
		Long:  "Send steady load to a URL, to see whether this path holds this rate cleanly.",
		Example: a.examples(`rollprobe load http://localhost:8080/health --rate 500 --duration 30s
rollprobe load fastcgi://localhost:9000 --script /var/www/html/index.php
rollprobe load grpc://localhost:50051/shop.Cart/Get --body '{"id": 7}'
rollprobe load --targets targets.txt -o vegeta | vegeta plot > plot.html`),
		Args: arguments(0, 1, "one URL"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 && scenario.Targets != "" {
				return errors.New("a URL and --targets do not go together: keep one")
			}
			scenario.URL = append(args, "")[0]
			if err := scenario.Outputs.Check("", scenario.Files()...); err != nil {
				return err
			}
			rec, err := probe.Load(command.Context(), scenario.Options, a.progress.update)
			if a.progress.clear(); err != nil {
				return err
			}
			return a.explain(rec, scenario.Outputs)
		},
	}
	a.addFlags(command, scenario.LoadFlags()...)
	a.addFlags(command, a.outputFlags("vegeta"))
	return command
}

func completeKinds(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return strings.Fields(strings.Join(probe.WorkloadKinds(), "/ ") + "/"), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (a *app) run(ctx context.Context, scenario *scenarios.Scenario) error {
	scenario.Unconfirmed = !a.yes // with --no-trigger, nobody is asked
	runner := a.newRunner(scenario.Repeat > 1)
	plan, err := runner.Prepare(ctx, scenario)
	if err != nil {
		return err
	}
	if a.dryRun {
		view := viewOf(plan, scenario.Repeat, a.out)
		if a.format == "json" {
			return json.NewEncoder(a.out).Encode(view)
		}
		view.write(a.out, true)
		a.say("The target and the permissions are in order. Nothing was changed.")
		return nil
	}
	viewOf(plan, scenario.Repeat, a.err).write(a.err, false)
	if plan.Changes {
		if err := a.confirm(ctx); err != nil {
			return err
		}
	}

	outputs := scenario.Outputs
	scenario.Outputs = scenarios.Outputs{}
	suite, err := runner.Run(ctx, []*scenarios.Scenario{scenario})
	if a.progress.clear(); err != nil {
		return err
	}
	if scenario.Repeat == 1 && scenario.Baseline == "" {
		suite = suite.Cases[0].Runs[0].Alone()
	}
	a.say("")
	a.conclude(suite.Verdict, outputs.Write("", suite), a.print(suite))
	return nil
}

func (a *app) newRunner(announce bool) *scenarios.Runner {
	return &scenarios.Runner{
		Cluster: a.cluster, Progress: a.progress.update, Output: a.progress,
		Begin: func(s *scenarios.Scenario, round int) {
			if a.progress.clear(); announce && s.Repeat > 1 {
				a.say("== %s, rollout %d of %d", cmp.Or(s.Name, s.Workload), round, s.Repeat)
			} else if announce {
				a.say("== %s", cmp.Or(s.Name, s.Workload))
			}
		},
	}
}

// cluster uses a scenario's context unless --context is given.
func (a *app) cluster(contextName string) probe.Cluster {
	if *a.kube.Context == "" {
		*a.kube.Context = contextName
		defer func() { *a.kube.Context = "" }()
	}
	return probe.Cluster{Kubeconfig: a.kube.ToRawKubeConfigLoader(), Context: *a.kube.Context, Namespace: *a.kube.Namespace}
}
