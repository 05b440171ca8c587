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
