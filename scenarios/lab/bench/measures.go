//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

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
		{"CPU a request at 5,000/s", fmt.Sprintf("%.1f µs: %.2f × vegeta's %.1f", ours, ours/vegeta, vegeta), "at most 0.6 ×", ours <= 0.6*vegeta},
		{name: "the same, beside hey", figure: fmt.Sprintf("%.2f × hey's %.1f", ours/hey, hey)},
		{"recording, a request", fmt.Sprintf("%.1f bytes; vegeta's results take %.0f", size(got[0]), size(got[1])), "under 16", size(got[0]) < 16},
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
		{"highest rate held", fmt.Sprintf("%.0f/s: %.1f × vegeta's %.0f", ours, ours/vegeta, vegeta), "at least 2 ×", ours >= 2*vegeta},
		{"the same, beside wrk", fmt.Sprintf("%.2f × wrk's %.0f", ours/wrk, wrk), "aim for 0.5 ×", ours >= wrk/2},
	}, nil
}

func fastCGICost(b *bench) ([]row, error) {
	got, err := medians(steady(2000, 5*time.Second), b.rollprobe(phpFPM, "new"), b.rollprobe(nginx, "new"))
	if err != nil {
		return nil, err
	}
	fastCGI, http := got[0].microseconds(), got[1].microseconds()
	return []row{{"FastCGI CPU a request at 2,000/s",
		fmt.Sprintf("%.1f µs: %.2f × HTTP's %.1f on new connections", fastCGI, fastCGI/http, http), "at most 1 ×", fastCGI <= http}}, nil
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
		{"peak memory, 10 million requests", fmt.Sprintf("%.0f MB", large), "under 100", large < 100},
		{"the same, beside 1 million", fmt.Sprintf("%.2f × its %.0f MB", large/small, small), "flat: at most 1.25 ×", large <= 1.25*small},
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
	return []row{{"new connections at 2,000/s for 2 min", fmt.Sprintf("%d of %d good", o.good, load.requests), "all", o.good == load.requests}}, nil
}

func underStrain(b *bench) ([]row, error) {
	const inconclusive = 3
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
		{"asked for 500,000/s", describe(flooded), "exit 3, no drop", flooded.exitCode == inconclusive && len(flooded.drops) == 0},
		{"a server that drips, at 4,000/s", describe(hung), "exit 3, only time-outs",
			hung.exitCode == inconclusive && len(hung.drops) == 1 && hung.drops[recording.Timeout] > 0},
	}, nil
}

func idleCost(b *bench) ([]row, error) {
	load := steady(20, 15*time.Second)
	o, err := cleanRun(b.rollprobe(nginx, "both"), load)
	if err != nil {
		return nil, err
	}
	return []row{{name: "cost at 20/s",
		figure: fmt.Sprintf("%.2f%% of a core, %.0f MB", 100*o.cpu.Seconds()/load.length().Seconds(), megabytes(o.peakBytes))}}, nil
}

func reportAtScale(b *bench) ([]row, error) {
	command := exec.CommandContext(b.ctx, "go", "test", "-run", "^$", "-bench", "Scale", "-benchtime", "1x", "./report")
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return nil, command.Run()
}
