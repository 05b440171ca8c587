package load

import (
	"cmp"
	"io"
	"strconv"
	"sync"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// serialTransport is for protocols that send one request at a time on a connection, such as HTTP/1.1.
type serialTransport struct {
	*connPool
	client   *Client
	origin   *origin
	bodySize uint64
	exchange exchange
}

// An exchange sends one request on c and reads the whole response, copying its body to body.
// With an empty seq the request is not part of the load. With keep, c is to be used again.
type exchange func(c *conn, seq string, keep bool, body io.Writer) (response, error)

// newSerialTransport shares one pool among the origin's targets. The pool keeps persistent connections open.
func newSerialTransport(c *Client, o *origin, target vegeta.Target, persistent int, exchange exchange) transport {
	pool := sharedPool(o, func() *connPool { return &connPool{policy: reusePolicy{want: persistent}} })
	return &serialTransport{connPool: pool, client: c, origin: o, bodySize: uint64(len(target.Body)), exchange: exchange}
}

// send reports r before it closes the connection, as closing may wait for the server.
func (t *serialTransport) send(r recording.Request, report func(recording.Request)) {
	start, deadline := t.client.begin(&r)
	pooled := r.Lane == recording.ReuseLane

	var cn *conn
	var err error
	if pooled {
		cn = t.take()
	}
	if cn == nil {
		if cn, err = t.client.dial(t.origin, start, deadline); err == nil && pooled {
			t.add(cn)
		}
	}
	keep, complete := pooled && t.keeps(cn, start), false
	if err != nil {
		classify(&r, err)
	} else {
		var closing bool
		complete, closing = t.roundTrip(&r, cn, strconv.FormatUint(r.Seq, 10), keep, deadline)
		keep = keep && complete && !closing
	}
	r.End = max(r.Start, time.Since(t.client.Epoch))
	t.client.identify(&r, cn)
	report(r)

	switch {
	case err != nil:
		return
	case keep:
		t.put(cn)
		return
	case pooled:
		t.remove(cn)
	}
	if complete {
		cn.finish()
	} else {
		cn.close(true)
	}
}

func (t *serialTransport) check(r *recording.Request, cn *conn, deadline time.Time) {
	t.roundTrip(r, cn, "", false, deadline)
}

// roundTrip sends r on an open connection and records the outcome. It reports whether a whole
// response came, and whether the server will close the connection.
func (t *serialTransport) roundTrip(r *recording.Request, cn *conn, seq string, keep bool, deadline time.Time) (complete, closing bool) {
	r.Stage, r.BytesOut = recording.Waiting, t.bodySize
	if r.Reused = cn.requests > 0; r.Reused {
		r.ConnectionAge = time.Since(cn.opened)
	}
	cn.requests++
	err := cn.tcp.SetDeadline(deadline)
	if err == nil && !r.Reused {
		err = cn.handshake(t.origin.tls)
	}
	if err != nil {
		classify(r, err)
		return false, true
	}

	cn.body = bodySearch{want: t.client.wantBody}
	got, err := t.exchange(cn, seq, keep, &cn.body)
	r.Status, r.BytesIn, r.Pod = got.status, cn.body.size, got.pod
	t.client.noteSoftware(got.software)
	if err != nil {
		if cn.received > 0 {
			r.Stage = recording.Reading
		}
		classify(r, cmp.Or(connError(cn.readErr, cn.writeErr), err))
		return false, true
	}
	r.Stage = recording.Answered
	recordError(r, t.client.checkResponse(r, &got, &cn.body, seq))
	return true, got.closing || cn.writeErr != nil
}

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
