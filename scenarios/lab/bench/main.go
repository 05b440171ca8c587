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
	"text/tabwriter"
)

// measures are taken in this order, as memory uses the result of rate.
var measures = []struct {
	name string
	take func(*bench) ([]row, error)
}{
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
	var known []string
	for _, m := range measures {
		known = append(known, m.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no measure %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	b, err := newBench(ctx)
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	var rows []row
	var failures []error
	for _, m := range measures {
		if ctx.Err() != nil || len(names) > 0 && !slices.Contains(names, m.name) {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s:\n", m.name)
		taken, err := m.take(b)
		if rows = append(rows, taken...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", m.name, err))
		}
	}
	return errors.Join(append(failures, printTable(rows))...)
}

// printTable prints Markdown.
func printTable(rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	fmt.Fprint(table, "| Measure\t| Figure\t| Target\t| Met\t|\n| ---\t| ---\t| ---\t| ---\t|\n")
	for _, r := range rows {
		met := map[bool]string{true: "yes", false: "NO"}[r.met]
		if r.target == "" {
			met = ""
		}
		fmt.Fprintf(table, "| %s\t| %s\t| %s\t| %s\t|\n", r.name, r.figure, r.target, met)
	}
	return table.Flush()
}
