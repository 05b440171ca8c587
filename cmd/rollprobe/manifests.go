package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
	"github.com/rollprobe/rollprobe/scenarios/exporter"
)

func (a *app) manifestsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "manifests",
		Short: "Print what to apply to run inside a cluster",
		Example: a.examples(`rollprobe manifests rbac deploy/web -n shop | kubectl apply -f -
rollprobe manifests job deploy/web -n shop --image registry.example/rollprobe:1 | kubectl create -f -`),
		RunE: func(command *cobra.Command, _ []string) error {
			return fmt.Errorf("manifests takes rbac, job or exporter: see '%s --help'", command.CommandPath())
		},
	}
	command.AddCommand(a.rbacCommand(), a.jobCommand(), a.exporterCommand())
	return command
}

func placementFlags(m *probe.Manifests, f *pflag.FlagSet) {
	f.StringVarP(&m.Namespace, "namespace", "n", "", "the `namespace` to name in the manifests (default: that of kubectl apply)")
	f.StringVar(&m.Name, "name", "rollprobe", "the `name` of the service account, the role and the Job")
}

func imageFlags(m *probe.Manifests, f *pflag.FlagSet) {
	f.StringVar(&m.Image, "image", "", "an `image` with rollprobe on its PATH (default rollprobe:VERSION, as 'make image' names it)")
	f.Int64Var(&m.RunAsUser, "run-as-user", 0, "the user `ID` to run as, for an image whose own user is root (default: the image's, or OpenShift's choice)")
}

func (a *app) rbacCommand() *cobra.Command {
	var manifests probe.Manifests
	options := probe.DefaultOptions()
	command := &cobra.Command{
		Use:   "rbac [KIND/NAME]",
		Short: "Print a service account, and a role with the least that a run needs",
		Long: `Print a ServiceAccount, a Role and a RoleBinding for one namespace. With a workload, the role may
change that one only.`,
		Example: a.examples(`# For the Job
rollprobe manifests rbac deploy/web -n shop

# For a CI runner outside the cluster, which also starts an agent
rollprobe manifests rbac deploy/web -n shop --from cluster`),
		Args: arguments(0, 2, "one workload at most"), ValidArgsFunction: completeKinds,
		RunE: func(_ *cobra.Command, args []string) error {
			options.Workload = strings.Join(args, "/")
			return manifests.WriteRBAC(a.out, options)
		},
	}
	a.addFlags(command, group("Flags", func(f *pflag.FlagSet) {
		placementFlags(&manifests, f)
		f.StringVar(&options.From, "from", "", "the `place` that load is sent from: local, or cluster to allow an agent")
		f.Lookup("from").Annotations = options.FlagsOf("target").Lookup("from").Annotations
		f.StringVar(&options.Witness, "witness", "", "`when` on, add the permissions for the witness's agent, the pods' TCP counters and the inside view")
		f.StringArrayVar(&options.AccessLogs, "access-log", nil, "add the permission to read the log of this `[NAMESPACE/]KIND/NAME`; repeatable")
		f.BoolVar(&manifests.Tune, "tune", false, "add the permissions that tune needs")
		f.BoolVar(&options.NoTrigger, "no-trigger", false, "leave out the permission to change the workload")
	}))
	return command
}

func (a *app) jobCommand() *cobra.Command {
	var manifests probe.Manifests
	scenario := scenarios.Default()
	runFlags := scenario.RunFlags()
	command := &cobra.Command{
		Use:   "job KIND/NAME",
		Short: "Print a Job that measures one rollout from inside the cluster",
		Long: `Print a Job that does 'rollprobe run' with the flags given here, under the service account of
'manifests rbac'. Its log is the report. 'make image' builds the image that it needs.`,
		Example: a.examples(`rollprobe manifests job deploy/web --image registry.example/rollprobe:1 --path /health`),
		Args:    arguments(1, 2, "one workload, such as deploy/web"), ValidArgsFunction: completeKinds,
		RunE: func(command *cobra.Command, args []string) error {
			scenario.Workload = strings.Join(args, "/")
			forwarded, err := flagArguments(append(runFlags, a.outputFlags()), command.Flags())
			if err := cmp.Or(err, scenario.Check()); err != nil {
				return err
			}
			if command.Flags().Changed("agent-image") {
				manifests.Image = cmp.Or(manifests.Image, scenario.Agent.Image)
			}
			return manifests.WriteJob(a.out, scenario.Options, forwarded)
		},
	}
	a.addFlags(command, group("Job", func(f *pflag.FlagSet) {
		placementFlags(&manifests, f)
		imageFlags(&manifests, f)
		f.AddFlagSet(a.outputFlags().Flags)
	}))
	a.addFlags(command, runFlags...)
	return command
}

// flagArguments turns the flags of groups that were given back into command-line arguments.
func flagArguments(groups []flagGroup, given *pflag.FlagSet) (args []string, err error) {
	for _, g := range groups {
		g.Flags.VisitAll(func(flag *pflag.Flag) {
			if !given.Changed(flag.Name) {
				return
			}
			values := []string{flag.Value.String()}
			if list, several := flag.Value.(pflag.SliceValue); several {
				values = list.GetSlice()
			}
			if path, isFile := scenarios.NamedFile(flag); isFile {
				err = fmt.Errorf("the pod will not have %s: drop --%s, or add it with a volume to what is printed", path, flag.Name)
			}
			for _, value := range values {
				args = append(args, "--"+flag.Name+"="+value)
			}
		})
	}
	return args, err
}

func (a *app) exporterCommand() *cobra.Command {
	var manifests probe.Manifests
	var spec probe.ExporterSpec
	var namespace string
	e := exporter.Default()
	forwardable := exportFlags(e)
	command := &cobra.Command{
		Use:   "exporter [KIND/NAME | PATH]...",
		Short: "Print a Deployment of the exporter, with its Service and read-only role",
		Long: `Print what does 'rollprobe export' in the cluster, with the arguments and flags given here. Scenario
files go into a ConfigMap, or into a Secret if they may hold credentials, as do such flags' values.
'make image' builds the image that it needs.`,
		Example: a.examples(`rollprobe manifests exporter deploy/web -n shop --image registry.example/rollprobe:1 --path /health

# Scenario files for several namespaces, scraped by the Prometheus Operator
rollprobe manifests exporter rollouts/ --exporter-namespace monitoring --service-monitor`),
		ValidArgsFunction: completeKinds,
		RunE: func(command *cobra.Command, args []string) error {
			targets, badTarget := readTargets(args, e.Selected, command.Flags())
			forwarded, badFlag := flagArguments(forwardable, command.Flags())
			spec.Arguments = forwarded
			if err := cmp.Or(badTarget, e.Check(), badFlag, describeTargets(&spec, e, targets, namespace)); err != nil {
				return err
			}
			manifests.Namespace = cmp.Or(manifests.Namespace, namespace)
			return manifests.WriteExporter(a.out, spec)
		},
	}
	a.addFlags(command, group("Deployment", func(f *pflag.FlagSet) {
		f.StringVarP(&namespace, "namespace", "n", "", "the workloads' `namespace` (default: that of their scenario, or the exporter's)")
		f.StringVar(&manifests.Namespace, "exporter-namespace", "", "the exporter's own `namespace` (default: that of -n, or of kubectl apply)")
		f.StringVar(&manifests.Name, "name", "rollprobe-exporter", "the `name` of every object")
		imageFlags(&manifests, f)
		f.BoolVar(&spec.ServiceMonitor, "service-monitor", false, "add a ServiceMonitor, for the Prometheus Operator")
		f.StringArrayVar(&spec.ServiceMonitorLabels, "service-monitor-label", nil, "add a ServiceMonitor with this label, as `KEY=VALUE`, which your Prometheus selects; repeatable")
		f.StringVar(&spec.WebSecret, "web-config-secret", "", "the `name` of a Secret with web-config.yml, for TLS or basic auth")
	}))
	a.addFlags(command, forwardable...)
	return command
}

// describeTargets adds the targets to spec. namespace, if set, overrides each target's own.
func describeTargets(spec *probe.ExporterSpec, e *exporter.Exporter, targets []*scenarios.Scenario, namespace string) error {
	spec.Workloads, spec.Files, spec.Selector, spec.Drills = map[string][]string{}, map[string]string{}, e.Selector, e.Drill != ""
	if e.Selector != "" {
		targets = append(targets, &e.Selected)
	}
	if len(targets) == 0 {
		return errors.New("there is nothing to probe: name a workload such as deploy/web, a scenario file, or pass --selector")
	}
	for _, s := range targets {
		err := s.Options.Check()
		switch {
		case err != nil:
		case s.From == "cluster":
			err = errors.New("the exporter sends its load itself, with no agent: drop from")
		case s.Source != "":
			err = addScenarioFile(spec, s)
		case s.Workload != "":
			spec.Arguments = append(spec.Arguments, s.Workload)
		}
		if err != nil && s.Source != "" {
			return fmt.Errorf("%s: %w", s.Source, err)
		} else if err != nil {
			return err
		}
		where := cmp.Or(namespace, s.Namespace)
		spec.Workloads[where], spec.Rate = append(spec.Workloads[where], s.Workload), spec.Rate+s.Rate
	}
	if namespace != "" {
		spec.Arguments = append(spec.Arguments, "--namespace="+namespace)
	}
	if spec.Drills {
		spec.Arguments = append(spec.Arguments, "--yes")
	}
	return nil
}

// credentialWords finds likely secrets in a file's comments and unused anchors, which Settings does not show.
var credentialWords = regexp.MustCompile(`(?i)authorization|cookie|token|password|secret`)

func addScenarioFile(spec *probe.ExporterSpec, s *scenarios.Scenario) error {
	switch {
	case s.Context != "":
		return errors.New("the exporter's pod has no kubeconfig: drop context")
	case cmp.Or(s.Targets, s.CACert, s.Cert, s.Key) != "", strings.HasPrefix(s.Body, "@"):
		return errors.New("the exporter's pod will not have the files that it names: drop them, and add them with a volume afterwards")
	}
	path := s.Source[:strings.LastIndex(s.Source, ":")]
	content, err := probe.ReadText(path, core.MaxSecretSize)
	if err != nil {
		return err
	}
	// A file called scenario or scenarios takes its folder's name, which the ConfigMap would otherwise lose.
	name := filepath.Base(path)
	if extension := filepath.Ext(name); strings.TrimSuffix(strings.TrimSuffix(name, extension), "s") == "scenario" {
		whole, _ := filepath.Abs(path) // it has just been read
		name = filepath.Base(filepath.Dir(whole)) + extension
	}
	if other, taken := spec.Files[name]; taken && other != string(content) {
		return fmt.Errorf("another file is named %s too: rename one", name)
	}
	spec.Files[name] = string(content)
	// Settings hides the value of each key that may be a secret.
	spec.SecretFiles = spec.SecretFiles || strings.Contains(fmt.Sprint(s.Settings()), "(set)") || credentialWords.Match(content)
	return nil
}
