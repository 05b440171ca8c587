package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) compareCommand() *cobra.Command {
	output := newFormat()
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
			return a.print(report.Compare(paths[0], sides[0], paths[1], sides[1]), output)
		},
	}
	a.addFlags(command, group("Control", output.addTo))
	return command
}
