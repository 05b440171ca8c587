package load

import (
	"sync"
	"time"
)

const (
	// With four connections a backend, the chance that a given one has none is under 2%.
	connectionsPerBackend = 4
	// visitTime is the life of the connections beyond the held ones. They keep reaching new pods.
	visitTime = 2 * time.Second
	// retireEvery keeps connections that were opened together from being replaced together, which
	// at a high rate would hold up the pacer.
	retireEvery = time.Millisecond
)

// pool keeps the reuse lane's connections to one address. It is first in, first out, so that light
// load keeps using all of them, and so every pod, instead of riding the newest.
type pool struct {
	mu         sync.Mutex
	idle       []*conn
	open, held int
	// wantOpen connections are opened even if fewer would carry the load. wantHeld of them stay.
	wantOpen, wantHeld int
	grewLast           bool
	lastRetired        time.Time
}

// connectionsToHold lets each be used about once a second, so that no idle time-out closes it.
func connectionsToHold(backends int, ratePerSecond float64) int {
	return max(1, min(connectionsPerBackend*max(1, backends), int(ratePerSecond*0.8)))
}

func newPool(backends int, ratePerSecond float64) *pool {
	held := connectionsToHold(backends, ratePerSecond)
	return &pool{wantHeld: held, wantOpen: held + held/4}
}

// take returns an idle connection, or nil when the caller is to dial and then call add.
func (p *pool) take() *conn {
	for {
		c := p.next()
		if c == nil || c.usable() {
			return c
		}
		p.remove(c)
		c.close()
	}
}

func (p *pool) next() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Grow on every other request at most, or failing dials would starve the open connections.
	p.grewLast = p.open < p.wantOpen && !p.grewLast
	if p.grewLast || len(p.idle) == 0 {
		return nil
	}
	c := p.idle[0]
	p.idle = p.idle[1:]
	return c
}

func (p *pool) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open++
	if c.held = p.held < p.wantHeld; c.held {
		p.held++
	}
}

func (p *pool) remove(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open--
	if c.held {
		p.held--
	}
}

// keeps reports whether c is to be put back after its next request.
func (p *pool) keeps(c *conn, now time.Time) bool {
	if c.held || now.Sub(c.opened) < visitTime {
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

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	p.idle = nil
}
