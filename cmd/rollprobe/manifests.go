package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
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
		f.StringVar(&options.Witness, "witness", "", "`when` on, add the permission to read the pods' TCP counters through exec")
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
