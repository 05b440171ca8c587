//go:build linux

// Bench runs rollprobe beside vegeta, hey and wrk against real servers, and prints a table of ratios.
// Its arguments name measures; with none it takes them all. Run it through 'make bench'.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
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

type row struct{ name, figure string }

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
	fmt.Print("| Measure | Figure |\n| --- | --- |\n")
	for _, r := range rows {
		fmt.Printf("| %s | %s |\n", r.name, r.figure)
	}
	return errors.Join(failures...)
}

const (
	rounds      = 3
	trialLength = 5 * time.Second
)

// medians runs the tools in turn, so that a change in the machine's speed affects them equally.
// It returns each one's median run by CPU time.
func medians(load schedule, tools ...tool) ([]outcome, error) {
	runs := make([][]outcome, len(tools))
	for range rounds {
		for i, send := range tools {
			o, err := cleanRun(send, load)
			if err != nil {
				return nil, err
			}
			runs[i] = append(runs[i], o)
		}
	}
	var middle []outcome
	for _, outcomes := range runs {
		slices.SortFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.microseconds(), b.microseconds()) })
		middle = append(middle, outcomes[rounds/2])
	}
	return middle, nil
}

// cleanRun repeats a run until it delivers its load, as the cost of any other run means nothing.
func cleanRun(send tool, load schedule) (o outcome, err error) {
	// One pause of the machine can make vegeta collapse, so short runs get many tries.
	for range max(1, int(time.Minute/load.length())) {
		if o, err = send(load); err != nil || o.failed == 0 && o.good*100 >= load.requests*95 {
			return o, err
		}
	}
	return o, fmt.Errorf("%d of %d requests were good and %d failed: try again on a quiet machine", o.good, load.requests, o.failed)
}

func cpuPerRequest(b *bench) ([]row, error) {
	got, err := medians(steady(5000, 6*time.Second), b.rollprobe(nginx, "reuse"), b.vegeta, b.hey)
	if err != nil {
		return nil, err
	}
	ours, vegeta, hey := got[0].microseconds(), got[1].microseconds(), got[2].microseconds()
	size := func(o outcome) float64 { return float64(o.fileBytes) / float64(o.good) }
	return []row{
		{"CPU a request at 5,000/s", fmt.Sprintf("%.1f µs: %.2f × vegeta's %.1f", ours, ours/vegeta, vegeta)},
		{"the same, beside hey", fmt.Sprintf("%.2f × hey's %.1f", ours/hey, hey)},
		{"recording, a request", fmt.Sprintf("%.1f bytes; vegeta's results take %.0f", size(got[0]), size(got[1]))},
	}, nil
}

func highestRate(b *bench) ([]row, error) {
	var rates []float64
	for _, send := range []tool{b.rollprobe(nginx, "reuse"), b.vegeta} {
		rate, err := highestHeld(8000, func(rate float64) (bool, error) {
			// One pause of the machine spoils a run, so each tool has two tries at a rate.
			load := steady(rate, trialLength)
			o, err := send(load)
			if err == nil && !load.held(o.tally) {
				o, err = send(load)
			}
			return load.held(o.tally), err
		})
		if err != nil || rate == 0 {
			return nil, cmp.Or(err, errors.New("no rate was held: try again on a quiet machine"))
		}
		rates = append(rates, rate)
	}
	wrk, err := b.wrk(2 * trialLength)
	if err != nil {
		return nil, err
	}
	ours, vegeta := rates[0], rates[1]
	b.heldRate = ours
	return []row{
		{"highest rate held", fmt.Sprintf("%.0f/s: %.1f × vegeta's %.0f", ours, ours/vegeta, vegeta)},
		{"the same, beside wrk", fmt.Sprintf("%.2f × wrk's %.0f", ours/wrk, wrk)},
	}, nil
}

func fastCGICost(b *bench) ([]row, error) {
	got, err := medians(steady(2000, 5*time.Second), b.rollprobe(phpFPM, "new"), b.rollprobe(nginx, "new"))
	if err != nil {
		return nil, err
	}
	fastCGI, http := got[0].microseconds(), got[1].microseconds()
	return []row{{"FastCGI CPU a request at 2,000/s",
		fmt.Sprintf("%.1f µs: %.2f × HTTP's %.1f on new connections", fastCGI, fastCGI/http, http)}}, nil
}

func peakMemory(b *bench) ([]row, error) {
	var peaks []float64
	interval := steady(max(30_000, 0.8*b.heldRate), 0).interval
	for _, requests := range []int{1e6, 10e6} {
		o, err := cleanRun(b.rollprobe(nginx, "reuse"), schedule{interval, requests})
		if err != nil {
			return nil, err
		}
		peaks = append(peaks, megabytes(o.peakBytes))
	}
	small, large := peaks[0], peaks[1]
	return []row{
		{"peak memory, 10 million requests", fmt.Sprintf("%.0f MB", large)},
		{"the same, beside 1 million", fmt.Sprintf("%.2f × its %.0f MB", large/small, small)},
	}, nil
}

func newConnections(b *bench) ([]row, error) {
	// By default Linux reuses ports in TIME_WAIT on loopback, which would hide a shortage of ports.
	strict := server{nginx.url, func(b *bench) ([]string, error) {
		command, err := nginx.prepare(b)
		return append([]string{"sh", "-c", `echo 0 >/proc/sys/net/ipv4/tcp_tw_reuse && exec "$@"`, "sh"}, command...), err
	}}
	load := steady(2000, 2*time.Minute)
	o, err := b.rollprobe(strict, "new")(load)
	if err != nil {
		return nil, err
	}
	return []row{{"new connections at 2,000/s for 2 min", fmt.Sprintf("%d of %d good", o.good, load.requests)}}, nil
}

func underStrain(b *bench) ([]row, error) {
	flooded, err := b.rollprobe(nginx, "both")(steady(500_000, 4*time.Second))
	if err != nil {
		return nil, err
	}
	hung, err := b.rollprobe(server{nginx.url + "drip", nginx.prepare}, "both")(steady(4000, 6*time.Second))
	if err != nil {
		return nil, err
	}
	describe := func(o outcome) string {
		figure := fmt.Sprintf("exit %d, %.0f MB", o.exitCode, megabytes(o.peakBytes))
		for _, name := range slices.Sorted(maps.Keys(o.drops)) {
			figure += fmt.Sprintf(", %d × %s", o.drops[name], name)
		}
		return figure
	}
	return []row{
		{"asked for 500,000/s", describe(flooded)},
		{"a server that drips, at 4,000/s", describe(hung)},
	}, nil
}

func idleCost(b *bench) ([]row, error) {
	load := steady(20, 15*time.Second)
	o, err := cleanRun(b.rollprobe(nginx, "both"), load)
	if err != nil {
		return nil, err
	}
	return []row{{"cost at 20/s",
		fmt.Sprintf("%.2f%% of a core, %.0f MB", 100*o.cpu.Seconds()/load.length().Seconds(), megabytes(o.peakBytes))}}, nil
}

func reportAtScale(b *bench) ([]row, error) {
	command := exec.CommandContext(b.ctx, "go", "test", "-run", "^$", "-bench", "Scale", "-benchtime", "1x", "./report")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return nil, command.Run()
}
