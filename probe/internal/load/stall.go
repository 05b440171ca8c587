package load

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// A time-out that was noticed stallLength late may have had its answer waiting.
	stallLength = 250 * time.Millisecond
	// Any machine is late by jitter now and then.
	jitter = 25 * time.Millisecond
	never  = time.Duration(math.MaxInt64)
)

// stallWatch notices when this process was behind: stopped, throttled, starved or overloaded.
type stallWatch struct {
	timeout time.Duration
	// tolerance is how far behind it may be and still trust a time-out.
	tolerance, beat time.Duration
	// These are the last times at which it ran, woke from a stall, and was beyond its tolerance.
	lastBeat, lastStall, lastBehind atomic.Int64
	// pending is when the request that the pacer has in hand is due.
	pending atomic.Int64
}

func newStallWatch(timeout time.Duration) *stallWatch {
	tolerance := min(max(timeout/4, jitter), maxLag)
	w := &stallWatch{timeout: timeout, tolerance: tolerance, beat: min(tolerance, stallLength) / 4}
	w.expect(never)
	return w
}

// start keeps watch until its result is called.
func (w *stallWatch) start(epoch time.Time) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	w.lastBeat.Store(int64(time.Since(epoch)))
	queue := newTurnstile()
	go func() {
		defer queue.close()
		for timer := time.NewTimer(0); sleep(ctx, timer, w.beat); {
			queue.pass()
			w.woke(time.Since(epoch))
		}
	}()
	return stop
}

func (w *stallWatch) woke(now time.Duration) {
	pause := now - time.Duration(w.lastBeat.Load())
	if pause > stallLength {
		w.lastStall.Store(int64(now))
	}
	w.late(now, pause)
	w.lastBeat.Store(int64(now))
}

// expect notes when the pacer is next to send.
func (w *stallWatch) expect(due time.Duration) { w.pending.Store(int64(due)) }

// late notes that something was done lag after its time.
func (w *stallWatch) late(now, lag time.Duration) {
	if lag > w.tolerance {
		w.lastBehind.Store(int64(now))
	}
}

// judge takes the blame for a request, or its lookup, that this process may have run out of time.
func (w *stallWatch) judge(r recording.Request) recording.Request {
	if (r.Error == recording.Timeout || r.Error == recording.DNS) && w.spoiled(r) {
		r.Error, r.Detail, r.Unsent = proberStalled, "", true
	}
	return r
}

func (w *stallWatch) spoiled(r recording.Request) bool {
	// After a pause, a request may get here before the next beat does.
	sinceBeat := r.End - max(r.Start, time.Duration(w.lastBeat.Load()))
	pacerLag := r.End - max(r.Start, time.Duration(w.pending.Load()))
	behind := max(sinceBeat, pacerLag, r.Start-r.Due) > w.tolerance || time.Duration(w.lastBehind.Load()) > r.Start+w.tolerance
	stalledAtDeadline := sinceBeat > stallLength || time.Duration(w.lastStall.Load()) >= r.Start+w.timeout
	return behind || stalledAtDeadline && r.End-r.Start > w.timeout+stallLength
}
