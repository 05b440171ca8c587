package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) reportCommand() *cobra.Command {
	var outputs scenarios.Outputs
	var seq uint64
	var logs []string
	command := &cobra.Command{
		Use:   "report FILE",
		Short: "Analyse a recording again, offline",
		Long:  "Give the report of a recording made with --record. The exit code is that of its verdict.",
		Example: a.examples(`rollprobe report run.rec
rollprobe report run.rec --html run.html
rollprobe report run.rec --explain 1042
rollprobe report run.rec --access-log ingress.log
rollprobe report run.rec -o vegeta | vegeta report`),
		Args: arguments(1, 1, "one recording"),
		RunE: func(command *cobra.Command, args []string) error {
			if err := outputs.Check("", slices.Concat(args, logs)...); err != nil {
				return err
			}
			rec, err := recording.Open(args[0])
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s does not exist: give a file that --record wrote", args[0])
			}
			if err != nil {
				return err
			}
			if err := probe.AddAccessLogs(command.Context(), a.cluster(""), rec, logs...); err != nil {
				return errors.Join(err, rec.Close())
			}
			if command.Flags().Changed("explain") {
				return a.explainDrop(rec, seq, outputs)
			}
			return a.explain(rec, outputs)
		},
	}
	results := outputs.Flags()
	results.Uint64Var(&seq, "explain", 0, "print the evidence for and against each cause of the drop with this `seq`, in place of the report")
	a.addFlags(command, flagGroup{Title: "Results", Flags: results}, a.outputFlags("vegeta"))
	a.addFlags(command, group("Evidence", func(f *pflag.FlagSet) {
		f.StringArrayVar(&logs, "access-log", nil, "a proxy's log of the run, as a `FILE`, or as [NAMESPACE/]KIND/NAME to read it from the cluster; repeatable")
	}), group(kubeGroupTitle, a.kube.AddFlags))
	return command
}

func (a *app) compareCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "compare A B",
		Short: "Set two runs side by side",
		Long:  "Show the settings that differ between two recordings or JSON reports, and then their drops, latency and length.",
		Example: a.examples(`rollprobe compare before.rec after.rec
rollprobe compare before.rec after.rec -o markdown >> "$GITHUB_STEP_SUMMARY"`),
		Args: arguments(2, 2, "two recordings or JSON reports"),
		RunE: func(_ *cobra.Command, paths []string) error {
			var sides [2]*report.Report
			for i, path := range paths {
				runs, err := scenarios.ReadResults(path)
				if err != nil {
					return err
				}
				if len(runs) != 1 {
					return fmt.Errorf("%s holds %d runs, and compare takes one a side: give one run's recording", path, len(runs))
				}
				sides[i] = runs[0]
			}
			return a.print(report.Compare(paths[0], sides[0], paths[1], sides[1]))
		},
	}
	a.addFlags(command, a.outputFlags())
	return command
}

// explain analyses a recording, writes and prints its report, and closes the recording.
func (a *app) explain(rec *recording.Recording, outputs scenarios.Outputs) error {
	defer func() { _ = rec.Close() }()
	result, err := report.Analyze(rec)
	if err != nil {
		return err
	}
	suite := result.Alone()
	if a.format != "vegeta" {
		a.conclude(suite.Verdict, outputs.Write("", suite), a.print(suite))
		return nil
	}
	a.conclude(suite.Verdict, outputs.Write("", suite), report.WriteVegeta(a.out, rec))
	if result.Verdict == report.Inconclusive {
		a.printError(errors.New(result.Summary))
	}
	return nil
}

// explainDrop prints the evidence about one drop, and closes the recording.
func (a *app) explainDrop(rec *recording.Recording, seq uint64, outputs scenarios.Outputs) error {
	defer func() { _ = rec.Close() }()
	if a.format == "vegeta" {
		return errors.New("--explain has no vegeta form: choose -o table, json or markdown")
	}
	result, err := report.Analyze(rec)
	if err != nil {
		return err
	}
	explanation, err := result.Explain(seq)
	if err != nil {
		return err
	}
	a.conclude(result.Verdict, outputs.Write("", result.Alone()), a.print(explanation))
	return nil
}

type formatValue struct {
	name    *string
	allowed []string
}

func (f formatValue) Type() string   { return "format" }
func (f formatValue) String() string { return *f.name }

func (f formatValue) Set(name string) error {
	name = cmp.Or(map[string]string{"text": "table", "md": "markdown"}[name], name)
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("choose from %s", strings.Join(f.allowed, ", "))
	}
	*f.name = name
	return nil
}

// outputFlags has -o, with the usual formats and more.
func (a *app) outputFlags(more ...string) flagGroup {
	allowed := append([]string{"table", "json", "markdown"}, more...)
	return group("Control", func(f *pflag.FlagSet) {
		f.VarP(formatValue{&a.format, allowed}, "output", "o", "what to print: "+strings.Join(allowed, ", "))
	})
}

type printable interface {
	WriteText(w io.Writer, color bool) error
	WriteJSON(io.Writer) error
	WriteMarkdown(io.Writer) error
}

func (a *app) print(result printable) error {
	switch a.format {
	case "json":
		return result.WriteJSON(a.out)
	case "markdown":
		return result.WriteMarkdown(a.out)
	}
	return result.WriteText(a.out, isTerminal(a.out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

// conclude sets the exit code. A pass whose results could not be written becomes inconclusive.
func (a *app) conclude(verdict report.Verdict, writeErrors ...error) {
	a.exitCode = verdict.ExitCode()
	for _, err := range writeErrors {
		if err != nil {
			a.printError(err)
			a.exitCode = cmp.Or(a.exitCode, report.Inconclusive.ExitCode())
		}
	}
}
