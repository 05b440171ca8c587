package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
files go into a ConfigMap. 'make image' builds the image that it needs.`,
		Example: a.examples(`rollprobe manifests exporter deploy/web -n shop --image registry.example/rollprobe:1 --path /health

# Scenario files for several namespaces, scraped by the Prometheus Operator
rollprobe manifests exporter rollouts/ --exporter-namespace monitoring --service-monitor`),
		ValidArgsFunction: completeKinds,
		RunE: func(command *cobra.Command, args []string) error {
			targets, err := readTargets(args, e.Selected, command.Flags())
			if err == nil {
				err = e.Check()
			}
			if err == nil {
				spec.Arguments, err = spellFlags(forwardable, command.Flags())
			}
			if err == nil {
				err = describeTargets(&spec, e, targets, namespace)
			}
			if err != nil {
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
		imageFlag(&manifests, f)
		f.BoolVar(&spec.ServiceMonitor, "service-monitor", false, "add a ServiceMonitor, for the Prometheus Operator")
		f.StringVar(&spec.WebSecret, "web-config-secret", "", "the `name` of a Secret with web-config.yml, for TLS or basic auth")
	}))
	a.addFlags(command, forwardable...)
	return command
}

// describeTargets adds them to spec. namespace, if set, is that of all.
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
			err = addScenarioFile(spec.Files, s)
		case s.Workload != "":
			spec.Arguments = append(spec.Arguments, s.Workload)
		}
		if err != nil && s.Source != "" {
			err = fmt.Errorf("%s: %w", s.Source, err)
		}
		if err != nil {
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

func addScenarioFile(files map[string]string, s *scenarios.Scenario) error {
	switch {
	case s.Context != "":
		return errors.New("the exporter's pod has no kubeconfig: drop context")
	case slices.ContainsFunc([]string{s.Targets, s.CACert, s.Cert, s.Key}, func(name string) bool { return name != "" }), strings.HasPrefix(s.Body, "@"):
		return errors.New("the exporter's pod will not have the files that it names: drop them, and add them with a volume afterwards")
	}
	path := s.Source[:strings.LastIndex(s.Source, ":")]
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// A scenario in a file with this name is named after its folder.
	name := filepath.Base(path)
	if extension := filepath.Ext(name); strings.TrimSuffix(strings.TrimSuffix(name, extension), "s") == "scenario" {
		whole, _ := filepath.Abs(path) // it has just been read
		name = filepath.Base(filepath.Dir(whole)) + extension
	}
	if other, taken := files[name]; taken && other != string(content) {
		return fmt.Errorf("another file is named %s too: rename one", name)
	}
	files[name] = string(content)
	return nil
}
