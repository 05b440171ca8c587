//go:build linux

package main

import (
	"testing"
	"time"
)

func TestWhatCountsAsHeld(t *testing.T) {
	load := steady(1000, time.Second)
	for name, test := range map[string]struct {
		late, failed, missing int
		want                  bool
	}{
		"prompt":         {want: true},
		"1% late":        {late: 10, want: true},
		"more late":      {late: 11},
		"one error":      {failed: 1},
		"late or unsent": {late: 6, missing: 6},
	} {
		got, err := load.count(func(yield func(result)) error {
			for i := range load.requests - test.missing {
				r := result{uint64(i), time.Hour + time.Duration(i)*load.interval, i >= test.failed}
				if i < test.late {
					r.start += lagLimit
				}
				yield(r)
			}
			return nil
		})
		if err != nil || load.held(got) != test.want {
			t.Errorf("%s: got %+v and %v, want held to be %t", name, got, err, test.want)
		}
	}
}

func TestSearchEndsJustUnderTheLimit(t *testing.T) {
	for _, limit := range []float64{0, 700, 5000, 83_000} {
		got, err := highestHeld(5000, func(rate float64) (bool, error) { return rate <= limit, nil })
		if err != nil || got > limit || got*1.05 < limit {
			t.Errorf("got %g and %v, want at most 5%% under %g", got, err, limit)
		}
	}
}
