package main

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) runCommand() *cobra.Command {
	scenario, kube, control := scenarios.Default(), newKubeFlags(), &controls{}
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
			return a.run(command.Context(), &scenario, kube, control)
		},
	}
	a.addFlags(command, scenario.RunFlags()...)
	a.addFlags(command, control.group("check the target, permissions and spec, print the plan, and change nothing"), kube.group())
	return command
}

func completeKinds(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return strings.Fields(strings.Join(probe.WorkloadKinds(), "/ ") + "/"), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (a *app) run(ctx context.Context, scenario *scenarios.Scenario, kube kubeFlags, control *controls) error {
	runner := a.newRunner(kube, scenario.Repeat > 1)
	plan, err := runner.Prepare(ctx, scenario)
	if err != nil {
		return err
	}
	if control.dryRun {
		view := viewOf(plan, scenario.Repeat, a.out)
		if control.format.name == "json" {
			return json.NewEncoder(a.out).Encode(view)
		}
		view.write(a.out, true)
		a.say("The target and the permissions are in order. Nothing was changed.")
		return nil
	}
	viewOf(plan, scenario.Repeat, a.err).write(a.err, false)
	if plan.Changes {
		if err := a.confirm(ctx, control); err != nil {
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
	a.conclude(suite.Verdict, outputs.Write("", suite), a.print(suite, control.format))
	return nil
}

func (a *app) newRunner(kube kubeFlags, announce bool) *scenarios.Runner {
	return &scenarios.Runner{
		Cluster: kube.cluster, Progress: a.progress.update, Output: a.progress,
		Begin: func(s *scenarios.Scenario, round int) {
			if a.progress.clear(); announce && s.Repeat > 1 {
				a.say("== %s, rollout %d of %d", cmp.Or(s.Name, s.Workload), round, s.Repeat)
			} else if announce {
				a.say("== %s", cmp.Or(s.Name, s.Workload))
			}
		},
	}
}
