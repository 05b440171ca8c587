//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

type outcome struct {
	usage
	tally
	// fileBytes is the size of the results that the tool wrote.
	fileBytes int64
	// drops counts the errors that rollprobe blamed on the server, by name.
	drops map[string]int
}

// microseconds is the CPU time for each request, from the start of the process to its end.
func (o outcome) microseconds() float64 { return o.cpu.Seconds() * 1e6 / float64(o.good+o.failed) }

type tool func(schedule) (outcome, error)

func (b *bench) rollprobe(s server, connections string) tool {
	return func(load schedule) (o outcome, err error) {
		file := b.path("run.rec")
		args := []string{"bin/rollprobe", "load", s.url, "--record", file, "--connections", connections,
			"--rate", fmt.Sprint(load.rate()), "--duration", load.length().String()}
		if s.url == phpFPM.url {
			args = append(args, "--script", b.path(scriptFile))
		}
		_ = os.Remove(file)
		if o.usage, err = b.run(s, args...); err != nil {
			return o, err
		}
		rec, err := recording.Open(file)
		if err != nil {
			return o, fmt.Errorf("%w: %s", err, o.output)
		}
		defer func() { _ = rec.Close() }()
		o.drops = map[string]int{}
		if err := rec.EachRequest(func(r recording.Request) {
			if r.Dropped() {
				o.drops[r.Error]++
			}
		}); err != nil {
			return o, err
		}
		return o.tallied("rollprobe "+s.url+" "+connections, load, file, func(yield func(result)) error {
			return rec.EachRequest(func(r recording.Request) { yield(result{r.Seq, r.Start, r.Error == ""}) })
		})
	}
}

func (b *bench) vegeta(load schedule) (o outcome, err error) {
	targets, file := b.path("targets"), b.path("results.gob")
	if err := os.WriteFile(targets, []byte("GET "+nginx.url+"\n"), 0o600); err != nil {
		return o, err
	}
	o.usage, err = b.run(nginx, "vegeta", "attack", "-targets", targets, "-output", file, "-timeout", "5s",
		"-rate", fmt.Sprintf("1/%dns", load.interval), "-duration", load.length().String())
	if err != nil || o.exitCode != 0 {
		return o, errors.Join(err, errors.New(o.output))
	}
	return o.tallied("vegeta", load, file, func(yield func(result)) error { return eachVegetaResult(file, yield) })
}

func eachVegetaResult(path string, yield func(result)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for decoder := vegeta.NewDecoder(bufio.NewReader(file)); ; {
		var r vegeta.Result
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		yield(result{r.Seq, time.Duration(r.Timestamp.UnixNano()), r.Error == ""})
	}
}

func (o outcome) tallied(name string, load schedule, file string, each func(func(result)) error) (outcome, error) {
	info, err := os.Stat(file)
	if err != nil {
		return o, err
	}
	o.fileBytes = info.Size()
	o.tally, err = load.count(each)
	fmt.Fprintf(os.Stderr, "  %s at %.0f/s: %d good, %d failed, %.2f%% on time, %.1f µs each, %.0f MB\n", name, load.rate(),
		o.good, o.failed, 100*float64(o.onTime)/float64(load.requests), o.microseconds(), megabytes(o.peakBytes))
	return o, err
}

var heyGood = regexp.MustCompile(`\[200\]\s+(\d+) responses`)

// hey has no pacer: each of its workers sends on a ticker of its own, and waits for the answer.
func (b *bench) hey(load schedule) (o outcome, err error) {
	const workers = 50
	o.usage, err = b.run(nginx, "hey", "-c", fmt.Sprint(workers), "-q", fmt.Sprint(load.rate()/workers), "-z", load.length().String(), nginx.url)
	match := heyGood.FindStringSubmatch(o.output)
	if err != nil || match == nil || strings.Contains(o.output, "Error distribution") {
		return o, errors.Join(err, errors.New(o.output))
	}
	o.good, err = strconv.Atoi(match[1])
	fmt.Fprintf(os.Stderr, "  hey at %.0f/s: %d good, %.1f µs each\n", load.rate(), o.good, o.microseconds())
	return o, err
}

var wrkRate = regexp.MustCompile(`Requests/sec:\s+([\d.]+)`)

// wrk sends as fast as it is answered, and returns that rate.
func (b *bench) wrk(length time.Duration) (float64, error) {
	used, err := b.run(nginx, "wrk", "--threads", "1", "--connections", "50", "--duration", fmt.Sprint(length.Seconds()), nginx.url)
	match := wrkRate.FindStringSubmatch(used.output)
	if err != nil || match == nil || strings.Contains(used.output, "Socket errors") || strings.Contains(used.output, "Non-2xx") {
		return 0, errors.Join(err, errors.New(used.output))
	}
	fmt.Fprintf(os.Stderr, "  wrk: %s/s, using %.0f%% of its core\n", match[1], 100*used.cpu.Seconds()/length.Seconds())
	return strconv.ParseFloat(match[1], 64)
}

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

const lagLimit = 5 * time.Millisecond

// schedule is a constant load. It is given by its interval, so that every tool rounds it alike.
type schedule struct {
	interval time.Duration
	requests int
}

func steady(rate float64, length time.Duration) schedule {
	interval := time.Duration(math.Round(float64(time.Second) / rate))
	return schedule{interval, int(length / interval)}
}

func (s schedule) rate() float64 { return float64(time.Second) / float64(s.interval) }

func (s schedule) length() time.Duration { return time.Duration(s.requests) * s.interval }

// result is what every tool's result file says of a request. start may count from any moment.
type result struct {
	seq   uint64
	start time.Duration
	good  bool
}

type tally struct{ good, failed, onTime int }

// count reads the results twice, so that this process stays small: a child's peak memory starts
// from its parent's. vegeta does not record when it began, so for every tool the start is
// taken to be the time that gives the most punctual request no lag.
func (s schedule) count(each func(func(result)) error) (t tally, err error) {
	offset := func(r result) time.Duration { return r.start - time.Duration(r.seq)*s.interval }
	began := time.Duration(math.MaxInt64)
	if err := each(func(r result) { began = min(began, offset(r)) }); err != nil {
		return t, err
	}
	err = each(func(r result) {
		if !r.good {
			t.failed++
			return
		}
		if t.good++; offset(r)-began < lagLimit {
			t.onTime++
		}
	})
	return t, err
}

// held reports whether there was no error and the p99 of send lag was under the limit.
// A request that was never sent is late.
func (s schedule) held(t tally) bool { return t.failed == 0 && t.onTime*100 >= s.requests*99 }

// highestHeld doubles the rate until it is not held, and then narrows the gap to under 5%.
func highestHeld(from float64, holds func(rate float64) (bool, error)) (float64, error) {
	const lowest = 100
	good, bad := 0.0, math.Inf(1)
	for rate := from; bad > good*1.05 && rate >= lowest; {
		held, err := holds(rate)
		switch {
		case err != nil:
			return 0, err
		case held:
			good = rate
		default:
			bad = rate
		}
		switch {
		case good == 0:
			rate /= 2
		case math.IsInf(bad, 1):
			rate *= 2
		default:
			rate = math.Sqrt(good * bad)
		}
	}
	return good, nil
}
