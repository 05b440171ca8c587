package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

// exitBadInput means that nothing was changed. The other exit codes are the verdicts'.
const exitBadInput = 2

type streams struct {
	in       io.Reader
	out, err io.Writer
}

type app struct {
	streams
	// name is how the user calls the program.
	name     string
	exitCode int
	groups   map[*cobra.Command][]flagGroup
	progress *progress
	// These flags are shared by the commands that have them, as only one command runs.
	yes, dryRun bool
	format      string
	kube        *genericclioptions.ConfigFlags
	// undoHint says how to undo what is left if the process quits before it has cleaned up.
	undoHint atomic.Pointer[string]
}

func execute(ctx context.Context, s streams, args []string) int {
	a := &app{streams: s, name: "rollprobe", progress: newProgress(s.err)}
	if program := filepath.Base(args[0]); strings.HasPrefix(program, "kubectl-") {
		a.name = "kubectl rollprobe"
	} else if strings.HasPrefix(program, "kubectl_complete-") {
		args = append([]string{args[0], cobra.ShellCompRequestCmd}, args[1:]...)
	}
	root := a.rootCommand()
	root.SetArgs(args[1:])
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return a.exitCode
	case cmp.Or(command.Context(), ctx).Err() != nil:
		a.printError(errors.New("interrupted before the workload was changed"))
		return report.Inconclusive.ExitCode()
	case strings.HasPrefix(err.Error(), "unknown command"):
		err = fmt.Errorf("%w (see '%s --help')", err, a.name)
	}
	a.printError(err)
	return exitBadInput
}

func (a *app) printError(err error) {
	a.say("rollprobe: %s", strings.Join(strings.Fields(err.Error()), " "))
}

// say writes one line to standard error, with control characters made harmless.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.err, report.Plain(fmt.Sprintf(format, args...)))
}

func (a *app) rootCommand() *cobra.Command {
	a.groups, a.format, a.kube = map[*cobra.Command][]flagGroup{}, "table", genericclioptions.NewConfigFlags(false)
	a.kube.CacheDir = nil // nothing is cached
	root := &cobra.Command{
		Use:   "rollprobe",
		Short: "Find out whether a Kubernetes rollout drops requests, and why",
		Long: `rollprobe sends steady load to a Service while it rolls the workload behind it. It ties each dropped
request to the pod and the moment that dropped it, and names the cause and the fix.

Exit codes: 0 pass, 1 over budget, 2 bad input (nothing changed), 3 inconclusive, 4 rollout failed.`,
		Example: a.examples(`# Restart a Deployment under load, and see what that costs
rollprobe run deploy/web`),
		Version:       probe.Version(),
		SilenceErrors: true, SilenceUsage: true,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: a.name},
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.err)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		switch invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err); {
		case !isInvalid:
			return fmt.Errorf("%w: see '%s --help'", err, command.CommandPath())
		case invalid.GetFlag().Value.Type() == "bool":
			return fmt.Errorf("--%s cannot be %q: write true or false", invalid.GetFlag().Name, invalid.GetValue())
		default:
			return fmt.Errorf("--%s cannot be %q: %w", invalid.GetFlag().Name, invalid.GetValue(), invalid.Unwrap())
		}
	})
	root.AddCommand(a.runCommand(), a.suiteCommand(), a.tuneCommand(), a.exportCommand(), a.loadCommand(), a.reportCommand(),
		a.compareCommand(), a.manifestsCommand(), a.versionCommand(), a.agentCommand())
	a.addBuiltIns(root)
	root.SetUsageFunc(a.usage(root.UsageFunc()))
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: arguments(0, 0, "no argument"),
		Example: a.examples("rollprobe version"),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.out, "rollprobe", probe.Version())
			return err
		},
	}
}

func (a *app) agentCommand() *cobra.Command {
	return &cobra.Command{
		Use: "agent VERB", Hidden: true, Args: arguments(1, 1, "a verb"),
		RunE: func(command *cobra.Command, args []string) error {
			return probe.AgentMain(command.Context(), args[0], a.in, a.out)
		},
	}
}

// arguments checks the number of a command's arguments. If most is -1, there is no upper limit.
func arguments(least, most int, wanted string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("%s takes %s, and got %d: see '%s --help'", command.Name(), wanted, len(args), command.CommandPath())
		}
		return nil
	}
}

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

const (
	helpWidth      = 110
	kubeGroupTitle = "Cluster (as for kubectl)"
)

type flagGroup = scenarios.FlagGroup

func group(title string, define func(*pflag.FlagSet)) flagGroup {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	define(flags)
	return flagGroup{Title: title, Flags: flags}
}

// addFlags gives a command its flags, and keeps their groups for its help.
func (a *app) addFlags(command *cobra.Command, groups ...flagGroup) {
	for _, g := range groups {
		command.Flags().AddFlagSet(g.Flags)
		g.Flags.VisitAll(func(flag *pflag.Flag) {
			if values := flag.Annotations["choices"]; values != nil {
				// The flag exists, and is registered once, so there is no error.
				_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
			}
		})
	}
	a.groups[command] = append(a.groups[command], groups...)
}

// addControlFlags adds the flags of a command that changes a cluster. dryRun is the help of --dry-run.
func (a *app) addControlFlags(command *cobra.Command, dryRun string) {
	a.addFlags(command, group("Control", func(f *pflag.FlagSet) {
		f.BoolVarP(&a.yes, "yes", "y", false, "do not ask; required where there is no terminal")
		f.BoolVar(&a.dryRun, "dry-run", false, dryRun)
		f.AddFlagSet(a.outputFlags().Flags)
	}), group(kubeGroupTitle, a.kube.AddFlags))
}

func (a *app) examples(text string) string {
	return "  " + strings.ReplaceAll(strings.ReplaceAll(text, "rollprobe ", a.name+" "), "\n", "\n  ")
}

// addBuiltIns adds cobra's own commands, which come with no example.
func (a *app) addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = a.examples("rollprobe help run")
		case "completion":
			command.Example = a.examples("source <(rollprobe completion bash)")
			for _, shell := range command.Commands() {
				shell.Example = a.examples("rollprobe completion " + shell.Name() + " > rollprobe." + shell.Name())
			}
		}
	}
}

// usage lists a command's flags by group. A command with no groups gets cobra's default usage.
func (a *app) usage(fallback func(*cobra.Command) error) func(*cobra.Command) error {
	return func(command *cobra.Command) error {
		text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", command.UseLine(), command.Example)
		for _, g := range a.groups[command] {
			text += fmt.Sprintf("\n%s:\n%s", g.Title, g.Flags.FlagUsagesWrapped(helpWidth))
		}
		if a.groups[command] == nil {
			var plain strings.Builder
			out := command.OutOrStderr()
			command.SetOut(&plain)
			_ = fallback(command) // a Builder takes any write
			command.SetOut(out)
			text = plain.String()
		}
		// Hide the "[=true|false]" that pflag prints after some boolean flags.
		const values = "[=true|false]"
		_, err := fmt.Fprint(command.OutOrStderr(), strings.ReplaceAll(text, values, strings.Repeat(" ", len(values))))
		return err
	}
}
