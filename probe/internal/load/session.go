package load

import (
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// A session is a connection with its own reader goroutine, so that it answers the server even while idle.
// It starts with one request reserved, for the caller that opened it.
type session interface {
	// reserve claims room for one request, if there is any. release gives it back.
	reserve() bool
	release()
	// retire refuses further reservations, and closes the connection after the last release.
	retire()
	// await returns when the session takes no more requests.
	await() sessionEnd
}

// sessionEnd says when and why a session stopped taking requests.
type sessionEnd struct {
	at time.Time
	// closed means that the server closed it cleanly, and cut that it did not. With neither, the prober closed it.
	closed, cut bool
	// reconnect is set when a real client would now connect again by itself.
	reconnect bool
	// unreported is a failure that happened with no request in flight.
	unreported error
	pod        string
}

// sessionTransport is for protocols with long-lived or multiplexed connections, such as WebSocket and HTTP/2.
type sessionTransport[S session] struct {
	*sessionPool[S]
	// roundTrip sends r, and returns nil for a good response. With an empty seq, r is not part of the load.
	roundTrip func(s S, r *recording.Request, seq string, deadline time.Time) error
}

// send sends r a second time only if the server has said that it did not process it.
func (t *sessionTransport[S]) send(r recording.Request, report func(recording.Request)) {
	_, deadline := t.client.begin(&r)
	pooled := r.Lane == recording.ReuseLane
	var s *sessionConn[S]
	if pooled {
		if t.takeIdleFailure(&r) {
			report(r)
			return
		}
		s = t.take()
	}
	outcome, release, err := t.attempt(r, s, pooled, deadline)
	if failed, is := errors.AsType[*failure](err); is && failed.unprocessed {
		release()
		t.turnover.add(recording.Turnover{Resent: 1})
		// The second try gets a connection to itself, or other requests could use up the server's limit on it.
		outcome, release, _ = t.attempt(r, nil, false, deadline)
	}
	report(outcome)
	release()
}

// attempt sends r on s. If s is nil it opens a session, which joins the pool if keep is set.
func (t *sessionTransport[S]) attempt(r recording.Request, s *sessionConn[S], keep bool,
	deadline time.Time) (outcome recording.Request, release func(), err error) {
	seq := strconv.FormatUint(r.Seq, 10)
	if r.Reused = s != nil; r.Reused {
		r.ConnectionAge = time.Since(s.opened)
	} else if s, err = t.dial(&r, seq, deadline); err == nil && keep {
		t.add(s, r.Target)
	}
	if release = func() {}; err == nil {
		r.Stage = recording.Waiting
		err = t.roundTrip(s.session, &r, seq, deadline)
		if release = s.session.release; !keep {
			release = func() { s.session.retire(); s.session.release() }
		}
	}
	recordError(&r, err)
	r.End = max(r.Start, time.Since(t.client.Epoch))
	t.identify(&r, s)
	return r, release, err
}

func (t *sessionTransport[S]) check(r *recording.Request, cn *conn, deadline time.Time) {
	r.Stage = recording.Waiting
	s, err := t.open(r, "", cn, deadline, func(bool) {})
	if err == nil {
		err = t.roundTrip(s, r, "", deadline)
		s.retire()
		s.release()
	}
	recordError(r, err)
}

// waitForReader lets a session's reader handle what has arrived. It may be a close, and a request after that would be a false drop.
func waitForReader(tcp *net.TCPConn, ended <-chan struct{}) {
	const step, longest = 100 * time.Microsecond, 100 * time.Millisecond
	for began := time.Now(); hasUnread(tcp) && time.Since(began) < longest; {
		select {
		case <-ended:
			return
		case <-time.After(step):
		}
	}
}

// startTLS sets the deadline, and returns the connection inside TLS that offers only protocol, or as it is if config is nil.
func startTLS(cn *conn, config *tls.Config, protocol string, deadline time.Time) (net.Conn, error) {
	if err := cn.tcp.SetDeadline(deadline); err != nil || config == nil {
		return cn.tcp, err
	}
	config = config.Clone()
	config.NextProtos = []string{protocol}
	secured := tls.Client(cn.tcp, config)
	return secured, secured.Handshake()
}
