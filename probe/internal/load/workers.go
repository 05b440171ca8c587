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
func (c *workerPool) start(r recording.Request) bool {
	if c.busy.Load() >= int64(c.limit) {
		return false
	}
	c.busy.Add(1)
	select {
	case c.queue <- r:
	default:
		c.workers.Add(1)
		go c.work(r)
	}
	return true
}

func (c *workerPool) work(r recording.Request) {
	defer c.workers.Done()
	for more := true; more; c.idle.Add(-1) {
		c.do(r)
		c.busy.Add(-1)
		if more = c.idle.Add(1) <= maxIdleWorkers; more {
			r, more = <-c.queue
		}
	}
}

// finish waits for the requests in flight.
func (c *workerPool) finish() {
	close(c.queue)
	c.workers.Wait()
}
