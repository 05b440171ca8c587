package load

import (
	"sync"
	"sync/atomic"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Up to maxIdleWorkers goroutines wait for another request, which saves growing a new stack.
const maxIdleWorkers = 256

// workerPool gives each request in flight a goroutine of its own.
type workerPool struct {
	do         func(recording.Request)
	limit      int
	queue      chan recording.Request
	busy, idle atomic.Int64
	workers    sync.WaitGroup
}

func newWorkerPool(limit int, do func(recording.Request)) *workerPool {
	return &workerPool{do: do, limit: limit, queue: make(chan recording.Request)}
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

// finish waits for the requests in flight.
func (p *workerPool) finish() {
	close(p.queue)
	p.workers.Wait()
}
