package load

import (
	"sync"
	"time"
)

const (
	// With four connections a backend, the chance that a given backend has none is under 2%.
	connectionsPerBackend = 4
	// temporaryLife is how long a temporary connection is used. Its replacement may reach a new pod.
	temporaryLife = 2 * time.Second
	// retireEvery spaces out the closing of temporary connections. Replacing many at once would delay the pacer.
	retireEvery = time.Millisecond
)

// reusePolicy sizes a pool of the reuse lane, whose mutex guards it. A pool has want persistent connections, which
// stay until the server closes them, and at least a quarter as many temporary ones, even if fewer would carry the load.
type reusePolicy struct {
	want, persistent int
	dialledLast      bool
}

// persistentFor limits the number so that each connection is used about once a second, and no idle time-out closes it.
func persistentFor(backends int, ratePerSecond float64) int {
	return max(1, min(connectionsPerBackend*max(1, backends), int(ratePerSecond*0.8)))
}

// shouldDial grows a pool on every other request at most, so that failing dials leave requests for the open connections.
func (p *reusePolicy) shouldDial(open int) bool {
	p.dialledLast = open < p.want*5/4 && !p.dialledLast
	return p.dialledLast
}

// admit makes a new connection persistent if the pool lacks one.
func (p *reusePolicy) admit(c *conn) {
	if !c.persistent && p.persistent < p.want {
		c.persistent = true
		p.persistent++
	}
}

// forget makes room for another persistent connection, if c was one.
func (p *reusePolicy) forget(c *conn) {
	if c.persistent {
		p.persistent--
	}
}

// connPool has a serialTransport's connections. It is first in, first out, so that light load
// uses all of them, and so reaches every pod.
type connPool struct {
	mu          sync.Mutex
	policy      reusePolicy
	idle        []*conn
	open        int
	lastRetired time.Time
}

// take returns an idle connection, or nil when the caller is to dial and then call add.
func (p *connPool) take() *conn {
	for {
		c := p.next()
		if c == nil || c.usable() {
			return c
		}
		p.remove(c)
		c.close(false)
	}
}

func (p *connPool) next() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.policy.shouldDial(p.open) || len(p.idle) == 0 {
		return nil
	}
	c := p.idle[0]
	p.idle = p.idle[1:]
	return c
}

func (p *connPool) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open++
	p.policy.admit(c)
}

func (p *connPool) remove(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	p.policy.forget(c)
}

// keeps reports whether c is to return to the pool after its next request.
func (p *connPool) keeps(c *conn, now time.Time) bool {
	if c.persistent || now.Sub(c.opened) < temporaryLife {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.lastRetired) < retireEvery {
		return true
	}
	p.lastRetired = now
	return false
}

func (p *connPool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *connPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close(false)
	}
	p.idle = nil
}
