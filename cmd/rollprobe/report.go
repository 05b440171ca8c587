package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) reportCommand() *cobra.Command {
	var outputs scenarios.Outputs
	output := newFormat("vegeta")
	command := &cobra.Command{
		Use:   "report FILE",
		Short: "Analyse a recording again, offline",
		Long:  "Give the report of a recording made with --record. The exit code is that of its verdict.",
		Example: a.examples(`rollprobe report run.rec
rollprobe report run.rec --html run.html
rollprobe report run.rec -o vegeta | vegeta report`),
		Args: arguments(1, 1, "one recording"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := outputs.Check("", args[0]); err != nil {
				return err
			}
			rec, err := recording.Open(args[0])
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s does not exist: give a file that --record wrote", args[0])
			}
			if err != nil {
				return err
			}
			return a.explain(rec, outputs, output)
		},
	}
	a.addFlags(command, flagGroup{Title: "Results", Flags: outputs.Flags()}, group("Control", output.addTo))
	return command
}

// explain analyses a recording, writes and prints its report, and closes the recording.
func (a *app) explain(rec *recording.Recording, outputs scenarios.Outputs, output *format) error {
	defer func() { _ = rec.Close() }()
	result, err := report.Analyze(rec)
	if err != nil {
		return err
	}
	suite := result.Alone()
	if output.name != "vegeta" {
		a.conclude(suite.Verdict, outputs.Write("", suite), a.print(suite, output))
		return nil
	}
	a.conclude(suite.Verdict, outputs.Write("", suite), report.WriteVegeta(a.out, rec))
	if result.Verdict == report.Inconclusive {
		a.printError(errors.New(result.Summary))
	}
	return nil
}
