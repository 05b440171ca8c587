//go:build linux

package main

import (
	"math"
	"time"
)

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
