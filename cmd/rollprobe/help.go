package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/scenarios"
)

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
