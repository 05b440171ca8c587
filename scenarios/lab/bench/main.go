//go:build linux

// Bench runs rollprobe beside vegeta, hey and wrk against real servers, and prints a table of ratios.
// Its arguments name measures; with none it takes them all. Run it through 'make bench'.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

type measure struct {
	name string
	take func(*bench) ([]row, error)
}

var measures = []measure{
	{"cpu", cpuPerRequest},
	{"rate", highestRate},
	{"fastcgi", fastCGICost},
	{"memory", peakMemory},
	{"ports", newConnections},
	{"strain", underStrain},
	{"idle", idleCost},
	{"report", reportAtScale},
}

// row is one figure, and the target for it if it has one.
type row struct {
	name, figure, target string
	met                  bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	b, err := newBench(ctx)
	if err != nil {
		return err
	}
	defer b.close()
	var rows []row
	var failures []error
	for _, m := range chosen {
		fmt.Fprintf(os.Stderr, "%s:\n", m.name)
		taken, err := m.take(b)
		if rows = append(rows, taken...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(append(failures, printTable(rows))...)
}

func choose(names []string) ([]measure, error) {
	var known []string
	var chosen []measure
	for _, m := range measures {
		if known = append(known, m.name); len(names) == 0 || slices.Contains(names, m.name) {
			chosen = append(chosen, m)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no measure %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func printTable(rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	table := tablewriter.NewTable(os.Stdout, tablewriter.WithRenderer(renderer.NewMarkdown()),
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithHeaderAlignment(tw.AlignLeft))
	table.Header("Measure", "Figure", "Target", "Met")
	for _, r := range rows {
		met := map[bool]string{true: "yes", false: "NO"}[r.met]
		if r.target == "" {
			met = ""
		}
		if err := table.Append(r.name, r.figure, r.target, met); err != nil {
			return err
		}
	}
	return table.Render()
}
