package load

import (
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestOnlyTimeOutsThatTheProberMayHaveCausedAreExcused(t *testing.T) {
	t.Parallel()
	const ms, timeout = time.Millisecond, 4 * time.Second
	for name, test := range map[string]struct {
		failure         string
		due, start, end time.Duration
		// The process is paused between from and to. At behind, the pacer reports that it is late.
		from, to, behind time.Duration
		excused          bool
	}{
		"no stall":                 {failure: recording.Timeout, end: timeout},
		"paused throughout":        {failure: recording.Timeout, end: 6000 * ms, from: 100 * ms, to: 5900 * ms, excused: true},
		"woke before the watch":    {failure: recording.Timeout, end: 6000 * ms, from: 100 * ms, to: 6001 * ms, excused: true},
		"a lookup":                 {failure: recording.DNS, end: 6000 * ms, from: 100 * ms, to: 5900 * ms, excused: true},
		"the server's own error":   {failure: "http-502", end: 6000 * ms, from: 100 * ms, to: 5900 * ms},
		"long pause in the middle": {failure: recording.Timeout, end: timeout, from: 500 * ms, to: 2500 * ms, excused: true},
		"short pause there":        {failure: recording.Timeout, end: timeout, from: 500 * ms, to: 1000 * ms},
		"short pause at the end":   {failure: recording.Timeout, end: 4400 * ms, from: 3800 * ms, to: 4390 * ms, excused: true},
		"pause before it":          {failure: recording.Timeout, due: 3000 * ms, start: 3000 * ms, end: 7000 * ms, from: 100 * ms, to: 2900 * ms},
		"pacer behind meanwhile":   {failure: recording.Timeout, end: timeout, behind: 2000 * ms, excused: true},
		"itself sent far too late": {failure: recording.Timeout, start: 1100 * ms, end: 5100 * ms, excused: true},
	} {
		stalls := newStallDetector(timeout)
		for now := time.Duration(0); now <= test.end; now += 10 * ms {
			if now <= test.from || now >= test.to {
				stalls.woke(now)
			}
			if now == test.behind {
				stalls.late(now, now)
			}
		}
		got := stalls.reclassify(recording.Request{Error: test.failure, Due: test.due, Start: test.start, End: test.end})
		if got.Unsent != test.excused {
			t.Errorf("%s: got %+v, want excused to be %t", name, got, test.excused)
		}
	}
}
