package load

import (
	"sync"
	"sync/atomic"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// maxIdleWorkers wait for another request, which spares growing a new goroutine's stack.
const maxIdleWorkers = 256

// crew gives each request in flight a goroutine of its own.
type crew struct {
	do         func(recording.Request)
	limit      int
	handOver   chan recording.Request
	busy, idle atomic.Int64
	workers    sync.WaitGroup
}

func newCrew(limit int, do func(recording.Request)) *crew {
	return &crew{do: do, limit: limit, handOver: make(chan recording.Request)}
}

// start never waits. It reports false when the limit is reached.
func (c *crew) start(r recording.Request) bool {
	if c.busy.Load() >= int64(c.limit) {
		return false
	}
	c.busy.Add(1)
	select {
	case c.handOver <- r:
	default:
		c.workers.Add(1)
		go c.work(r)
	}
	return true
}

func (c *crew) work(r recording.Request) {
	defer c.workers.Done()
	for more := true; more; c.idle.Add(-1) {
		c.do(r)
		c.busy.Add(-1)
		if more = c.idle.Add(1) <= maxIdleWorkers; more {
			r, more = <-c.handOver
		}
	}
}

// finish waits for the requests in flight.
func (c *crew) finish() {
	close(c.handOver)
	c.workers.Wait()
}
