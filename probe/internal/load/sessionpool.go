package load

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// An opener does a protocol's handshake on cn, and notes the server's response in r. The session calls closeConn when it ends.
// With an empty seq, no request of the load opens it.
type opener[S session] func(r *recording.Request, seq string, cn *conn, deadline time.Time, closeConn func(abort bool)) (S, error)

// sessionPool has a sessionTransport's connections, and uses them round-robin.
type sessionPool[S session] struct {
	client   *Client
	origin   *origin
	open     opener[S]
	turnover turnoverCounter

	ctx      context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu       sync.Mutex
	policy   reusePolicy
	rate     float64
	sessions []*sessionConn[S]
	turn     int
	// idleFailures are drops that happened between requests. Each is reported in place of a later request.
	idleFailures []recording.Request
}

type sessionConn[S session] struct {
	*conn
	session S
	// identityMu guards the conn's pod and peer.
	identityMu sync.Mutex
}

func newSessionPool[S session](c *Client, o *origin, open opener[S]) *sessionPool[S] {
	p := &sessionPool[S]{client: c, origin: o, open: open, turnover: turnoverCounter{client: c}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// addTarget sizes the pool for one more target's share of the load.
func (p *sessionPool[S]) addTarget() {
	config := &p.client.config
	p.rate += config.laneRate(len(config.Targets))
	p.policy.want = persistentFor(config.Backends, p.rate)
}

func (p *sessionPool[S]) identify(r *recording.Request, s *sessionConn[S]) {
	s.identityMu.Lock()
	defer s.identityMu.Unlock()
	p.client.identify(r, s.conn)
}

// dial returns a sessionConn even when it fails, as Client.dial does.
func (p *sessionPool[S]) dial(r *recording.Request, seq string, deadline time.Time) (*sessionConn[S], error) {
	cn, err := p.client.dial(p.origin, time.Now(), deadline)
	s := &sessionConn[S]{conn: cn}
	if err != nil {
		return s, err
	}
	var once sync.Once
	closeConn := func(abort bool) {
		once.Do(func() { cn.close(abort) })
	}
	r.Stage = recording.Waiting
	if s.session, err = p.open(r, seq, cn, deadline, closeConn); err != nil {
		closeConn(true)
	}
	return s, err
}

// take returns a session with room reserved, or nil when the caller is to dial.
func (p *sessionPool[S]) take() *sessionConn[S] {
	// The next sessions in turn were used longest ago, so if this many are busy, the others are too.
	const mostTried = 32
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.policy.shouldDial(len(p.sessions)) {
		return nil
	}
	for range min(mostTried, len(p.sessions)) {
		p.turn = (p.turn + 1) % len(p.sessions)
		if s := p.sessions[p.turn]; s.session.reserve() {
			return s
		}
	}
	return nil
}

func (p *sessionPool[S]) add(s *sessionConn[S], target int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.policy.admit(s.conn)
	p.sessions = append(p.sessions, s)
	p.watchers.Go(func() { p.watch(s, target) })
}

// watch waits for a session to end, removes it, and reconnects if a real client would.
func (p *sessionPool[S]) watch(s *sessionConn[S], target int) {
	defer context.AfterFunc(p.ctx, s.session.retire)()
	if !s.persistent {
		defer time.AfterFunc(temporaryLife, s.session.retire).Stop()
	}
	end := s.session.await()
	p.remove(s, end, target)
	switch {
	case end.closed:
		p.turnover.add(recording.Turnover{Closed: 1})
	case end.cut:
		p.turnover.add(recording.Turnover{Cut: 1})
	}
	if !s.persistent || !end.reconnect || !p.reconnect(end.at, target) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.policy.forget(s.conn)
	}
}

func (p *sessionPool[S]) remove(s *sessionConn[S], end sessionEnd, target int) {
	at := end.at.Sub(p.client.Epoch)
	drop := recording.Request{
		Due: at, Start: at, End: at, Target: target, Lane: recording.ReuseLane, Stage: recording.Waiting,
		Reused: true, ConnectionAge: end.at.Sub(s.opened), Pod: end.pod,
	}
	recordError(&drop, end.unreported)
	p.identify(&drop, s)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions = slices.DeleteFunc(p.sessions, func(other *sessionConn[S]) bool { return other == s })
	if drop.Error != "" {
		p.idleFailures = append(p.idleFailures, drop)
	}
}

// takeIdleFailure replaces r with the oldest idle failure, if there is one. Only r's number and source stay.
func (p *sessionPool[S]) takeIdleFailure(r *recording.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idleFailures) == 0 {
		return false
	}
	drop := p.idleFailures[0]
	drop.Seq, drop.Source = r.Seq, r.Source
	*r, p.idleFailures = drop, p.idleFailures[1:]
	return true
}

// reconnect replaces a persistent session. It does not wait for the next request, so that the time it measures does not depend on the rate.
func (p *sessionPool[S]) reconnect(lost time.Time, target int) bool {
	const firstPause, longestPause = 25 * time.Millisecond, time.Second
	timer := time.NewTimer(0)
	for pause := time.Duration(0); sleep(p.ctx, timer, pause); pause = min(max(2*pause, firstPause), longestPause) {
		r := recording.Request{Target: target}
		if s, err := p.dial(&r, "", time.Now().Add(p.client.config.Timeout)); err == nil {
			took := time.Since(lost)
			p.turnover.add(recording.Turnover{Reconnected: 1, Away: took, LongestAway: took})
			p.identify(&r, s)
			s.persistent = true
			p.add(s, target)
			s.session.release()
			return true
		}
	}
	p.turnover.add(recording.Turnover{StillAway: 1})
	return false
}

func (p *sessionPool[S]) close() {
	p.stop()
	p.watchers.Wait()
	p.turnover.flush()
}

// turnoverCounter counts closes, reconnects and resends, and reports them in one fact a second at most.
type turnoverCounter struct {
	client *Client

	mu      sync.Mutex
	pending *recording.Fact
}

func (t *turnoverCounter) add(more recording.Turnover) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending = &recording.Fact{At: time.Since(t.client.Epoch), Turnover: &recording.Turnover{}}
		time.AfterFunc(time.Second, t.flush)
	}
	t.pending.Turnover.Add(more)
}

func (t *turnoverCounter) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending != nil && t.client.Facts != nil {
		t.client.Facts(*t.pending)
	}
	t.pending = nil
}
