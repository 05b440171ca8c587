package load

import (
	"context"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// maxInFlight bounds memory and sockets when the target hangs.
	maxInFlight = 10_000
	// A request that is more than maxLag late is skipped, as catching up would make a burst.
	maxLag = time.Second
	// Waking up costs more than sending, so requests that are due within one tick are sent together.
	tick = 500 * time.Microsecond
	// After each batch of requests, the pacer waits for the responses that have arrived to be read.
	batch = 64
	// Up to maxIdleWorkers goroutines wait for another request, which saves growing a new stack.
	maxIdleWorkers = 256
)

// Run sends load until ctx ends or, if limit is not 0, for that long. It then waits for the
// requests in flight. Every request that came due is reported once, from any goroutine.
func (c *Client) Run(ctx context.Context, limit time.Duration, report func(recording.Request)) {
	stalls := newStallDetector(c.config.Timeout)
	defer stalls.start(c.Epoch)()
	reclassified := func(r recording.Request) { report(stalls.reclassify(r)) }
	send := func(r recording.Request) { c.targets[r.Target].send(r, reclassified) }
	workers := &workerPool{do: send, limit: c.inFlightLimit, queue: make(chan recording.Request)}
	barrier := newNetpollBarrier()
	defer barrier.close()

	timer, started := time.NewTimer(0), 0
	var woke time.Duration
	for r := range c.schedule(time.Since(c.Epoch), limit) {
		stalls.expect(r.Due)
		now := time.Since(c.Epoch)
		if r.Due > now {
			sleep(ctx, timer, max(r.Due, woke+tick)-now)
			now = time.Since(c.Epoch)
			woke = now
		}
		if ctx.Err() != nil {
			break
		}
		stalls.late(now, now-r.Due)
		switch {
		case now-r.Due > maxLag:
			report(unsent(r, recording.ProberStalled))
		case !workers.start(r):
			report(unsent(r, tooManyInFlight))
		default:
			if started++; started%batch == 0 {
				barrier.wait()
			}
		}
	}

	stalls.expect(never)
	workers.finish()
	for _, t := range c.targets {
		t.close()
	}
}

// schedule yields this shard's requests, with the time at which each is due.
func (c *Client) schedule(began, limit time.Duration) iter.Seq[recording.Request] {
	pacer := vegeta.ConstantPacer{Freq: 1, Per: time.Duration(math.Round(float64(time.Second) / c.config.Rate))}
	lanes := uint64(len(c.config.Lanes))
	return func(yield func(recording.Request) bool) {
		for n := uint64(0); ; n++ {
			seq := n*uint64(c.config.Shards) + uint64(c.config.Shard)
			next, _ := pacer.Pace(0, seq)
			offset := next - pacer.Per
			if limit > 0 && offset+pacer.Per/2 >= limit && n > 0 || !yield(recording.Request{
				Seq: seq, Due: began + offset, Source: c.config.Shard,
				Lane: c.config.Lanes[n%lanes], Target: int(n / lanes % uint64(len(c.targets))),
			}) {
				return
			}
		}
	}
}

func unsent(r recording.Request, why string) recording.Request {
	r.Start, r.End, r.Error, r.Unsent = r.Due, r.Due, why, true
	return r
}

func sleep(ctx context.Context, timer *time.Timer, wait time.Duration) bool {
	if wait > 0 {
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// workerPool gives each request in flight a goroutine of its own.
type workerPool struct {
	do         func(recording.Request)
	limit      int
	queue      chan recording.Request
	busy, idle atomic.Int64
	workers    sync.WaitGroup
}

// start never waits. It reports false when the limit is reached.
func (p *workerPool) start(r recording.Request) bool {
	if p.busy.Load() >= int64(p.limit) {
		return false
	}
	p.busy.Add(1)
	select {
	case p.queue <- r:
	default:
		p.workers.Add(1)
		go p.work(r)
	}
	return true
}

func (p *workerPool) work(r recording.Request) {
	defer p.workers.Done()
	for more := true; more; p.idle.Add(-1) {
		p.do(r)
		p.busy.Add(-1)
		if more = p.idle.Add(1) <= maxIdleWorkers; more {
			r, more = <-p.queue
		}
	}
}

func (p *workerPool) finish() {
	close(p.queue)
	p.workers.Wait()
}
