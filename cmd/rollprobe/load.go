package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
)

func (a *app) loadCommand() *cobra.Command {
	scenario, output := scenarios.Default(), newFormat("vegeta")
	command := &cobra.Command{
		Use:   "load URL",
		Short: "Send load only, with no cluster",
		Long:  "Send steady load to a URL, to see whether this path holds this rate cleanly.",
		Example: a.examples(`rollprobe load http://localhost:8080/health --rate 500 --duration 30s
rollprobe load fastcgi://localhost:9000 --script /var/www/html/index.php
rollprobe load grpc://localhost:50051/shop.Cart/Get --body '{"id": 7}'
rollprobe load --targets targets.txt -o vegeta | vegeta plot > plot.html`),
		Args: arguments(0, 1, "one URL"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 && scenario.Targets != "" {
				return errors.New("a URL and --targets do not go together: keep one")
			}
			scenario.URL = append(args, "")[0]
			if err := scenario.Outputs.Check("", scenario.Files()...); err != nil {
				return err
			}
			rec, err := probe.Load(command.Context(), scenario.Options, a.progress.update)
			if a.progress.clear(); err != nil {
				return err
			}
			return a.explain(rec, scenario.Outputs, output)
		},
	}
	a.addFlags(command, scenario.LoadFlags()...)
	a.addFlags(command, group("Control", output.addTo))
	return command
}
