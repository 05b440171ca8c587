package load

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// If a time-out is noticed more than stallLength late, the response may have been waiting unread.
	stallLength = 250 * time.Millisecond
	// jitter is how late even a healthy machine sometimes runs.
	jitter = 25 * time.Millisecond
	never  = time.Duration(math.MaxInt64)
)

// stallDetector notices when this process was behind: stopped, throttled, starved or overloaded.
type stallDetector struct {
	timeout time.Duration
	// tolerance is how far the process may fall behind and still trust a time-out.
	tolerance, heartbeat time.Duration
	// These are when the heartbeat last ran, when a stall last ended, and when lag last exceeded tolerance.
	lastHeartbeat, lastStall, lastBehind atomic.Int64
	// pending is when the pacer's next request is due.
	pending atomic.Int64
}

func newStallDetector(timeout time.Duration) *stallDetector {
	tolerance := min(max(timeout/4, jitter), maxLag)
	w := &stallDetector{timeout: timeout, tolerance: tolerance, heartbeat: min(tolerance, stallLength) / 4}
	w.expect(never)
	return w
}

// start runs the heartbeat until stop is called.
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

func (w *stallDetector) expect(due time.Duration) { w.pending.Store(int64(due)) }

// late notes that something was done lag after its time.
func (w *stallDetector) late(now, lag time.Duration) {
	if lag > w.tolerance {
		w.lastBehind.Store(int64(now))
	}
}

// reclassify marks a time-out or a DNS failure as the prober's own fault, if a stall may have caused it.
func (w *stallDetector) reclassify(r recording.Request) recording.Request {
	if (r.Error == recording.Timeout || r.Error == recording.DNS) && w.causedByStall(r) {
		r.Error, r.Detail, r.Unsent = proberStalled, "", true
	}
	return r
}

func (w *stallDetector) causedByStall(r recording.Request) bool {
	// After a stall, a request may finish before the next heartbeat has recorded the stall.
	sinceHeartbeat := r.End - max(r.Start, time.Duration(w.lastHeartbeat.Load()))
	pacerLag := r.End - max(r.Start, time.Duration(w.pending.Load()))
	behind := max(sinceHeartbeat, pacerLag, r.Start-r.Due) > w.tolerance || time.Duration(w.lastBehind.Load()) > r.Start+w.tolerance
	stalledAtDeadline := sinceHeartbeat > stallLength || time.Duration(w.lastStall.Load()) >= r.Start+w.timeout
	return behind || stalledAtDeadline && r.End-r.Start > w.timeout+stallLength
}
