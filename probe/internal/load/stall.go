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

// stallDetector notices when this process was behind: stopped, throttled, starved or overloaded.
type stallDetector struct {
	timeout time.Duration
	// tolerance is how far behind it may be and still trust a time-out.
	tolerance, heartbeat time.Duration
	// These are the last times at which it ran, woke from a stall, and was beyond its tolerance.
	lastHeartbeat, lastStall, lastBehind atomic.Int64
	// pending is when the request that the pacer has in hand is due.
	pending atomic.Int64
}

func newStallDetector(timeout time.Duration) *stallDetector {
	tolerance := min(max(timeout/4, jitter), maxLag)
	w := &stallDetector{timeout: timeout, tolerance: tolerance, heartbeat: min(tolerance, stallLength) / 4}
	w.expect(never)
	return w
}

// start keeps watch until its result is called.
func (w *stallDetector) start(epoch time.Time) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	w.lastHeartbeat.Store(int64(time.Since(epoch)))
	barrier := newNetpollBarrier()
	go func() {
		defer barrier.close()
		for timer := time.NewTimer(0); sleep(ctx, timer, w.heartbeat); {
			barrier.wait()
			w.woke(time.Since(epoch))
		}
	}()
	return stop
}

func (w *stallDetector) woke(now time.Duration) {
	pause := now - time.Duration(w.lastHeartbeat.Load())
	if pause > stallLength {
		w.lastStall.Store(int64(now))
	}
	w.late(now, pause)
	w.lastHeartbeat.Store(int64(now))
}

// expect notes when the pacer is next to send.
func (w *stallDetector) expect(due time.Duration) { w.pending.Store(int64(due)) }

// late notes that something was done lag after its time.
func (w *stallDetector) late(now, lag time.Duration) {
	if lag > w.tolerance {
		w.lastBehind.Store(int64(now))
	}
}

// judge takes the blame for a request, or its lookup, that this process may have run out of time.
func (w *stallDetector) reclassify(r recording.Request) recording.Request {
	if (r.Error == recording.Timeout || r.Error == recording.DNS) && w.causedByStall(r) {
		r.Error, r.Detail, r.Unsent = proberStalled, "", true
	}
	return r
}

func (w *stallDetector) causedByStall(r recording.Request) bool {
	// After a pause, a request may get here before the next beat does.
	sinceHeartbeat := r.End - max(r.Start, time.Duration(w.lastHeartbeat.Load()))
	pacerLag := r.End - max(r.Start, time.Duration(w.pending.Load()))
	behind := max(sinceHeartbeat, pacerLag, r.Start-r.Due) > w.tolerance || time.Duration(w.lastBehind.Load()) > r.Start+w.tolerance
	stalledAtDeadline := sinceHeartbeat > stallLength || time.Duration(w.lastStall.Load()) >= r.Start+w.timeout
	return behind || stalledAtDeadline && r.End-r.Start > w.timeout+stallLength
}
