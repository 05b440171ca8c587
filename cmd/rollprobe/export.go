package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
	"github.com/rollprobe/rollprobe/scenarios/exporter"
)

func (a *app) exportCommand() *cobra.Command {
	e := exporter.Default()
	command := &cobra.Command{
		Use:   "export [KIND/NAME | PATH]...",
		Short: "Measure every rollout, and serve Prometheus metrics",
		Long: `Hold a light load on workloads without end, analyse each of their rollouts, whoever starts it, and
serve the results. Name workloads, scenario files or folders, or pass --selector. SIGHUP reads the
files again. It changes nothing in the cluster unless --drill is given.`,
		Example: a.examples(`# In the cluster; 'manifests exporter' prints the Deployment that does this
rollprobe export deploy/web deploy/api --path /health

# From outside it
rollprobe export deploy/web --url https://shop.example/health

# Every workload of a team, each restarted on weekday mornings
rollprobe export --selector team=shop --drill '0 10 * * 1-5' --yes`),
		ValidArgsFunction: completeKinds,
		RunE: func(command *cobra.Command, args []string) error {
			e.Cluster, e.Log = a.cluster, slog.New(slog.NewTextHandler(a.err, nil))
			e.Read = func() ([]*scenarios.Scenario, error) { return readTargets(args, e.Selected, command.Flags()) }
			return a.export(command.Context(), e)
		},
	}
	a.addFlags(command, exportFlags(e)...)
	a.addFlags(command, group("Server", func(f *pflag.FlagSet) {
		f.StringVar(&e.ListenAddress, "web.listen-address", e.ListenAddress, "the `address` to serve on")
		f.StringVar(&e.WebConfig, "web.config.file", "", "a `file` that turns on TLS or basic auth, as for other Prometheus exporters")
	}), group("Control", func(f *pflag.FlagSet) {
		f.BoolVarP(&a.yes, "yes", "y", false, "do not ask before drills; required for them where there is no terminal")
		f.BoolVar(&a.dryRun, "dry-run", false, "check the targets and permissions, list them, and send nothing")
	}), group(kubeGroupTitle, a.kube.AddFlags))
	return command
}

// exportFlags are the flags that 'export' shares with 'manifests exporter'.
func exportFlags(e *exporter.Exporter) []flagGroup {
	groups := []flagGroup{group("Exporter", func(f *pflag.FlagSet) {
		f.StringVarP(&e.Selector, "selector", "l", "", "also probe the namespace's workloads with these `labels`, as they come and go")
		f.StringVar(&e.Drill, "drill", "", "restart each workload on this cron `schedule`, such as '0 10 * * 1-5' or '@every 6h'")
		f.IntVar(&e.History, "history", e.History, "the `count` of each target's rollouts that the landing page keeps")
	})}
	for _, g := range e.Selected.RunFlags() {
		if slices.Contains([]string{"Target", "Load", "Rollout", "Budget"}, g.Title) {
			groups = append(groups, group(g.Title, func(f *pflag.FlagSet) {
				g.Flags.VisitAll(func(flag *pflag.Flag) {
					// The exporter is read-only, so it runs nothing in a pod. Nor does it read logs.
					if !slices.Contains([]string{"witness", "access-log", "mark-requests"}, flag.Name) && (g.Title != "Rollout" || strings.Contains(flag.Name, "time")) {
						f.AddFlag(flag)
					}
				})
			}))
		}
	}
	return groups
}

func (a *app) export(ctx context.Context, e *exporter.Exporter) error {
	if err := e.Check(); err != nil {
		return err
	}
	if a.dryRun || e.Drill != "" && !a.yes {
		plans, err := e.Prepare(ctx)
		if err != nil {
			return err
		}
		if a.dryRun && len(plans) == 0 {
			return fmt.Errorf("no workload in the namespace has the labels %s: check --selector, -n and --context", e.Selector)
		}
		to := a.err
		if a.dryRun {
			to = a.out
		}
		for _, plan := range plans {
			view := viewOf(plan, 1, to)
			if e.Drill != "" {
				view.Action = "restart it on the schedule " + e.Drill
			}
			view.write(to, a.dryRun)
			_, _ = fmt.Fprintln(to)
		}
		if a.dryRun {
			a.say("Targets found and in order: %d. Nothing was sent or changed.", len(plans))
			return nil
		}
		if err := a.confirm(ctx); err != nil {
			return err
		}
	}
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	return e.Run(ctx, reload)
}

// readTargets makes a copy of defaults for each workload in args, and reads the other arguments as scenario files.
func readTargets(args []string, defaults scenarios.Scenario, flags *pflag.FlagSet) ([]*scenarios.Scenario, error) {
	workloads, paths, err := splitTargets(args)
	if err != nil {
		return nil, err
	}
	all, err := exporter.ReadFiles(paths...)
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		if err := override(s, flags, nil); err != nil {
			return nil, err
		}
	}
	for _, workload := range workloads {
		s := defaults
		s.Workload = workload
		all = append(all, &s)
	}
	return all, nil
}

// splitTargets separates workloads from paths. deploy/web is a workload even if such a folder exists: ./deploy/web is the folder.
func splitTargets(args []string) (workloads, paths []string, err error) {
	parse := func(reference string) error {
		options := probe.DefaultOptions()
		options.Workload = reference
		return options.Check()
	}
	if len(args) > 1 && parse(args[0]+"/name") == nil && !strings.ContainsAny(strings.Join(args, ""), `/\`) {
		for _, name := range args[1:] {
			workloads = append(workloads, args[0]+"/"+name)
		}
		return workloads, nil, nil
	}
	for _, arg := range args {
		_, missing := os.Stat(arg)
		switch notWorkload := parse(arg); {
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(arg))):
			paths = append(paths, arg)
		case notWorkload == nil && arg != "":
			workloads = append(workloads, arg)
		case missing == nil:
			paths = append(paths, arg)
		default:
			return nil, nil, fmt.Errorf("%q is neither a workload nor a file: write KIND/NAME, such as deploy/web, or the path of a scenario", arg)
		}
	}
	return workloads, paths, nil
}
