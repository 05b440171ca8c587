package load

import (
	"context"
	"math"
	"os"
	"runtime"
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
	d := &stallDetector{timeout: timeout, tolerance: tolerance, heartbeat: min(tolerance, stallLength) / 4}
	d.expect(never)
	return d
}

func (d *stallDetector) start(epoch time.Time) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	d.lastHeartbeat.Store(int64(time.Since(epoch)))
	barrier := newNetpollBarrier()
	go func() {
		defer barrier.close()
		for timer := time.NewTimer(0); sleep(ctx, timer, d.heartbeat); {
			barrier.wait()
			d.woke(time.Since(epoch))
		}
	}()
	return stop
}

func (d *stallDetector) woke(now time.Duration) {
	pause := now - time.Duration(d.lastHeartbeat.Load())
	if pause > stallLength {
		d.lastStall.Store(int64(now))
	}
	d.late(now, pause)
	d.lastHeartbeat.Store(int64(now))
}

func (d *stallDetector) expect(due time.Duration) { d.pending.Store(int64(due)) }

// late notes that something was done lag after its time.
func (d *stallDetector) late(now, lag time.Duration) {
	if lag > d.tolerance {
		d.lastBehind.Store(int64(now))
	}
}

// reclassify marks a time-out or a DNS failure as the prober's own fault, if a stall may have caused it.
func (d *stallDetector) reclassify(r recording.Request) recording.Request {
	if (r.Error == recording.Timeout || r.Error == recording.DNS) && d.causedByStall(r) {
		r.Error, r.Detail, r.Unsent = recording.ProberStalled, "", true
	}
	return r
}

func (d *stallDetector) causedByStall(r recording.Request) bool {
	// After a stall, a request may finish before the next heartbeat has recorded the stall.
	sinceHeartbeat := r.End - max(r.Start, time.Duration(d.lastHeartbeat.Load()))
	pacerLag := r.End - max(r.Start, time.Duration(d.pending.Load()))
	behind := max(sinceHeartbeat, pacerLag, r.Start-r.Due) > d.tolerance || time.Duration(d.lastBehind.Load()) > r.Start+d.tolerance
	stalledAtDeadline := sinceHeartbeat > stallLength || time.Duration(d.lastStall.Load()) >= r.Start+d.timeout
	return behind || stalledAtDeadline && r.End-r.Start > d.timeout+stallLength
}

// netpollBarrier makes a goroutine wait until the network reads that are ready have been handled.
//
// Go runs goroutines woken by timers first, and polls the network last. So an overloaded process would
// keep starting requests while responses lay unread and timed out. A byte sent through a pipe is polled
// along with those responses. Waiting for it turns overload into send lag, which is reported.
type netpollBarrier struct {
	in   *os.File
	done chan struct{}
}

func newNetpollBarrier() *netpollBarrier {
	out, in, err := os.Pipe()
	if err != nil {
		return &netpollBarrier{} // with no descriptor to spare, no request will be sent either
	}
	b := &netpollBarrier{in: in, done: make(chan struct{}, 1)}
	go func() {
		defer close(b.done)
		defer func() { _ = out.Close() }()
		for one := make([]byte, 1); ; b.done <- struct{}{} {
			if _, err := out.Read(one); err != nil {
				return
			}
		}
	}()
	return b
}

func (b *netpollBarrier) wait() {
	runtime.Gosched()
	// A nil file's methods return errors.
	if _, err := b.in.WriteString("."); err == nil {
		<-b.done
	}
}

func (b *netpollBarrier) close() { _ = b.in.Close() }
