package load

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// A session is a connection with a reader of its own, so that it answers the server while idle.
// A new one is reserved for whoever opened it.
type session interface {
	// reserve makes room for one request, if it can. release gives the room back.
	reserve() bool
	release()
	// retire closes the connection once no room is reserved.
	retire()
	// await returns when the session takes no more requests.
	await() parting
}

// parting is how a session came to take no more requests.
type parting struct {
	at time.Time
	// closed is set when the server said goodbye, and cut when it did not. With neither, the prober left.
	closed, cut bool
	// reconnect is set when a real client would now connect again by itself.
	reconnect bool
	// unreported is a failure that no request has carried yet.
	unreported error
	pod        string
}

// opener starts a session on link. It notes in r what the server answered, and ends by calling hangUp.
type opener[S session] func(r *recording.Request, link *conn, deadline time.Time, hangUp func(abort bool)) (S, error)

// keeper has the sessions to one address. Like the pool, it uses those of the reuse lane in turn,
// holds some for as long as the server does, and lets the rest visit.
type keeper[S session] struct {
	client *Client
	origin *origin
	open   opener[S]
	tally  turnover

	ctx      context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu       sync.Mutex
	members  []*member[S]
	turn     int
	rate     float64
	held     int
	grewLast bool
	// losses wait for requests to carry them into the recording.
	losses []recording.Request
}

type member[S session] struct {
	session S
	link    *conn
	held    bool
	// naming guards what link knows of its pod.
	naming sync.Mutex
}

func newKeeper[S session](c *Client, o *origin, open opener[S]) *keeper[S] {
	k := &keeper[S]{client: c, origin: o, open: open, tally: turnover{client: c}}
	k.ctx, k.stop = context.WithCancel(context.Background())
	return k
}

// addTarget counts one more target's share of the reuse lane.
func (k *keeper[S]) addTarget() {
	config := &k.client.config
	k.rate += config.Rate / float64(max(1, config.Shards*len(config.Lanes)*len(config.Targets)))
}

func (k *keeper[S]) wantHeld() int {
	return connectionsToHold(k.client.config.Backends, k.rate)
}

// An exchanger sends r on a session, and returns nil for a good answer.
type exchanger[S session] func(s S, r *recording.Request, deadline time.Time) error

// send sends r again only when the server has said that it did nothing with it, and then only once.
func (k *keeper[S]) send(r recording.Request, report func(recording.Request), exchange exchanger[S]) {
	start := time.Now()
	deadline := start.Add(k.client.config.Timeout)
	r.Start = max(r.Due, start.Sub(k.client.Epoch))
	var m *member[S]
	if r.Lane == recording.ReuseLane {
		if k.carryLoss(&r) {
			report(r)
			return
		}
		m = k.take()
	}
	outcome, release, err := k.attempt(r, m, r.Lane == recording.ReuseLane, deadline, exchange)
	if refusal := (*failure)(nil); errors.As(err, &refusal) && refusal.harmless {
		release()
		k.tally.add(recording.Turnover{Resent: 1})
		// The last try has its connection to itself, or other requests could use up what the server allows on it.
		outcome, release, _ = k.attempt(r, nil, false, deadline, exchange)
	}
	report(outcome)
	release()
}

// attempt sends r on m, or with none on a new connection, which with keep becomes a member.
func (k *keeper[S]) attempt(r recording.Request, m *member[S], keep bool, deadline time.Time,
	exchange exchanger[S]) (outcome recording.Request, release func(), err error) {
	release = func() {}
	if r.Reused = m != nil; r.Reused {
		r.ConnectionAge = time.Since(m.link.opened)
	} else if m, err = k.dial(&r, deadline); err == nil && keep {
		k.add(m, r.Target)
	} else if err == nil {
		release = m.session.retire
	}
	if err == nil {
		r.Stage = recording.Waiting
		err = exchange(m.session, &r, deadline)
		retire := release
		release = func() { retire(); m.session.release() }
	}
	blame(&r, err)
	r.End = max(r.Start, time.Since(k.client.Epoch))
	k.identify(&r, m)
	return r, release, err
}

func (k *keeper[S]) identify(r *recording.Request, m *member[S]) {
	m.naming.Lock()
	defer m.naming.Unlock()
	k.client.identify(r, m.link)
}

// dial returns a member even when it fails, for what its link tells.
func (k *keeper[S]) dial(r *recording.Request, deadline time.Time) (m *member[S], err error) {
	link := &conn{opened: time.Now()}
	m = &member[S]{link: link}
	if link.remote, err = k.client.pick(k.origin, deadline); err != nil {
		return m, err
	}
	if err = link.connect(deadline, k.client.Tracer != nil); err != nil {
		return m, err
	}
	var once sync.Once
	hangUp := func(abort bool) {
		if abort {
			once.Do(link.abort)
		}
		once.Do(link.close)
	}
	r.Stage = recording.Waiting
	if m.session, err = k.open(r, link, deadline, hangUp); err != nil {
		hangUp(true)
	}
	return m, err
}

// ask is send for a connection that the caller made, and will close.
func (k *keeper[S]) ask(r *recording.Request, link *conn, deadline time.Time, exchange exchanger[S]) {
	r.Stage = recording.Waiting
	s, err := k.open(r, link, deadline, func(bool) {})
	if err == nil {
		err = exchange(s, r, deadline)
		s.retire()
		s.release()
	}
	blame(r, err)
}

// take returns a member with room reserved, or nil when the caller is to dial.
func (k *keeper[S]) take() *member[S] {
	// The next in turn has rested longest, so if these are all busy the rest are too.
	const mostTried = 32
	k.mu.Lock()
	defer k.mu.Unlock()
	// Grow on every other request at most, or failing dials would starve the open connections.
	if k.grewLast = len(k.members) < k.wantHeld()*5/4 && !k.grewLast; k.grewLast {
		return nil
	}
	for range min(mostTried, len(k.members)) {
		k.turn = (k.turn + 1) % len(k.members)
		if m := k.members[k.turn]; m.session.reserve() {
			return m
		}
	}
	return nil
}

func (k *keeper[S]) add(m *member[S], target int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !m.held && k.held < k.wantHeld() {
		m.held = true
		k.held++
	}
	k.members = append(k.members, m)
	k.watchers.Go(func() { k.watch(m, target) })
}

// watch follows a member until it leaves, and its successor is connected.
func (k *keeper[S]) watch(m *member[S], target int) {
	defer context.AfterFunc(k.ctx, m.session.retire)()
	if !m.held {
		defer time.AfterFunc(visitTime, m.session.retire).Stop()
	}
	end := m.session.await()
	k.remove(m, end, target)
	switch {
	case end.closed:
		k.tally.add(recording.Turnover{Closed: 1})
	case end.cut:
		k.tally.add(recording.Turnover{Cut: 1})
	}
	if m.held && (!end.reconnect || !k.reconnect(end.at, target)) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.held--
	}
}

func (k *keeper[S]) remove(m *member[S], end parting, target int) {
	at := end.at.Sub(k.client.Epoch)
	loss := recording.Request{
		Due: at, Start: at, End: at, Target: target, Lane: recording.ReuseLane, Stage: recording.Waiting,
		Reused: true, ConnectionAge: end.at.Sub(m.link.opened), Pod: end.pod,
	}
	blame(&loss, end.unreported)
	k.identify(&loss, m)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.members = slices.DeleteFunc(k.members, func(other *member[S]) bool { return other == m })
	if loss.Error != "" {
		k.losses = append(k.losses, loss)
	}
}

// carryLoss makes r the record of a held connection that failed between requests, at the time that it did.
func (k *keeper[S]) carryLoss(r *recording.Request) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.losses) == 0 {
		return false
	}
	loss := k.losses[0]
	k.losses = k.losses[1:]
	loss.Seq, loss.Source = r.Seq, r.Source
	*r = loss
	return true
}

// reconnect starts at once and does not wait for a request, so that the time it takes is not the rate's.
func (k *keeper[S]) reconnect(lost time.Time, target int) bool {
	const firstPause, longestPause = 25 * time.Millisecond, time.Second
	for pause := firstPause; k.ctx.Err() == nil; pause = min(2*pause, longestPause) {
		r := recording.Request{Target: target}
		if m, err := k.dial(&r, time.Now().Add(k.client.config.Timeout)); err == nil {
			took := time.Since(lost)
			k.tally.add(recording.Turnover{Reconnected: 1, Away: took, LongestAway: took})
			k.identify(&r, m)
			m.held = true
			k.add(m, target)
			m.session.release()
			return true
		}
		select {
		case <-time.After(pause):
		case <-k.ctx.Done():
		}
	}
	k.tally.add(recording.Turnover{StillAway: 1})
	return false
}

func (k *keeper[S]) close() {
	k.stop()
	k.watchers.Wait()
	k.tally.flush()
}

// catchUp lets a session's reader get to what has arrived. That may be a close, and to send after it would invent a drop.
func catchUp(tcp *net.TCPConn, ended <-chan struct{}) {
	const step, longest = 100 * time.Microsecond, 100 * time.Millisecond
	for began := time.Now(); hasUnread(tcp) && time.Since(began) < longest; {
		select {
		case <-ended:
			return
		case <-time.After(step):
		}
	}
}

// secure returns link's stream: TLS if there is a config, with deadline set.
func secure(link *conn, config *tls.Config, deadline time.Time) (net.Conn, error) {
	if err := link.tcp.SetDeadline(deadline); err != nil || config == nil {
		return link.tcp, err
	}
	secured := tls.Client(link.tcp, config)
	return secured, secured.Handshake()
}

// offering returns config with one protocol for ALPN.
func offering(config *tls.Config, protocol string) *tls.Config {
	if config = config.Clone(); config != nil {
		config.NextProtos = []string{protocol}
	}
	return config
}
