package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// wsCloseWait is how long the server is given to answer a close frame, and then to close first.
const wsCloseWait = 250 * time.Millisecond

// wsSession is one WebSocket, with one ping or message under way at a time.
type wsSession struct {
	socket    *websocket.Conn
	stream    *wsStream
	closeConn func(abort bool)
	pod       string
	want      []byte
	// ended is closed when the reader has stopped.
	ended chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// busy is set while a request is reserved, and used once any has been answered.
	busy, used, retired bool
	waiter              *wsWaiter
	// loss is why the reader stopped, and reported is set once a request has failed for it.
	loss       *failure
	reported   bool
	sessionEnd sessionEnd
}

// wsWaiter is a request that waits for a pong, or else for a message.
type wsWaiter struct {
	pong     bool
	answered chan struct{}
	size     uint64
	// mismatched is set when a message came that lacks the expected text.
	mismatched bool
}

func (s *wsSession) read() {
	var err error
	for err == nil {
		err = s.readMessage()
	}
	code := websocket.CloseStatus(err)
	s.mu.Lock()
	s.loss, s.sessionEnd = s.explain(code), sessionEnd{at: time.Now(), pod: s.pod}
	if !s.retired {
		// Reconnect only after a connection that worked, or a server that closes each one at once would be flooded.
		s.sessionEnd.closed, s.sessionEnd.cut, s.sessionEnd.reconnect = isCleanClose(code), !isCleanClose(code), s.used
	}
	close(s.ended)
	s.changed.Broadcast()
	s.mu.Unlock()

	// Let the server close first, so that TIME_WAIT does not use up this machine's ports.
	_ = s.socket.CloseNow()
	if code != -1 && s.stream.tcp.SetDeadline(time.Now().Add(wsCloseWait)) == nil {
		_, err = io.CopyN(io.Discard, s.stream.tcp, 4<<10)
	}
	s.closeConn(!errors.Is(err, io.EOF))
}

// isCleanClose takes the codes from 3000 up as clean: only their application knows what they mean.
func isCleanClose(code websocket.StatusCode) bool {
	return code == websocket.StatusNormalClosure || code == websocket.StatusGoingAway || code == websocket.StatusServiceRestart ||
		code == websocket.StatusNoStatusRcvd || code >= 3000
}

// explain leaves out the close frame's reason, which is the server's own text.
func (s *wsSession) explain(code websocket.StatusCode) *failure {
	switch {
	case isCleanClose(code):
		return &failure{name: recording.WSClosed, detail: fmt.Sprintf("the server closed with code %d before it answered", code)}
	case code != -1:
		return &failure{name: recording.WSError, detail: fmt.Sprintf("the server closed with code %d", code)}
	case s.stream.failure() == nil:
		return &failure{name: recording.Malformed, detail: "the server broke the rules of WebSocket"}
	case errors.Is(s.stream.failure(), os.ErrDeadlineExceeded):
		return &failure{name: recording.Timeout, detail: "the connection stalled"}
	}
	return &failure{name: recording.WSCut, detail: "the connection ended with no close frame"}
}

func (s *wsSession) readMessage() error {
	_, message, err := s.socket.Reader(context.Background())
	if err != nil {
		return err
	}
	s.mu.Lock()
	waiter := s.waiter // a message that began before the request is not its response
	s.mu.Unlock()
	body := bodySearch{want: s.want}
	if _, err := io.Copy(io.Discard, io.TeeReader(message, &body)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiter != nil && waiter == s.waiter && !waiter.pong {
		if waiter.size, waiter.mismatched = body.size, body.lacksText(); !waiter.mismatched {
			s.answer()
		}
	}
	return nil
}

func (s *wsSession) sawPong(context.Context, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiter != nil && s.waiter.pong {
		s.answer()
	}
}

// answer completes the waiting request. The caller holds mu.
func (s *wsSession) answer() {
	close(s.waiter.answered)
	s.waiter, s.used = nil, true
}

// exchange sends message, or with none a ping, and waits for the answer.
func (s *wsSession) exchange(r *recording.Request, message []byte, deadline time.Time) error {
	waiter := &wsWaiter{pong: len(message) == 0, answered: make(chan struct{})}
	if r.Reused && !waiter.pong {
		waitForReader(s.stream.tcp, s.ended)
	}
	s.mu.Lock()
	sending := s.loss == nil
	s.waiter = waiter
	s.mu.Unlock()

	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	// Write errors are ignored: the reader sees the same failure, with its close code.
	switch {
	case !sending:
	case waiter.pong:
		_ = s.socket.Ping(ctx)
	case utf8.Valid(message):
		_ = s.socket.Write(ctx, websocket.MessageText, message)
	default:
		_ = s.socket.Write(ctx, websocket.MessageBinary, message)
	}
	select {
	case <-waiter.answered:
	case <-s.ended:
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	answered := s.waiter == nil
	s.waiter, r.BytesOut, r.BytesIn = nil, uint64(len(message)), waiter.size
	switch {
	case answered:
		r.Stage = recording.Answered
		return nil
	case s.loss != nil && ctx.Err() == nil:
		loss := *s.loss
		s.reported, loss.unprocessed = true, loss.name == recording.WSClosed && (waiter.pong || !sending)
		return &loss
	}
	// Retire the connection, or a late response would be taken for the next request's.
	if s.retired, s.reported = true, true; waiter.mismatched {
		r.Stage = recording.Answered
		return errBodyLacksText
	}
	return os.ErrDeadlineExceeded
}

func (s *wsSession) reserve() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy || s.retired || s.loss != nil {
		return false
	}
	s.busy = true
	return true
}

func (s *wsSession) release() { s.update(func() { s.busy = false }) }

func (s *wsSession) retire() { s.update(func() { s.retired = true }) }

// update runs change under mu, and then closes the connection if it is retired and has no request.
func (s *wsSession) update(change func()) {
	s.mu.Lock()
	was := s.retired && !s.busy
	change()
	finished := !was && s.retired && !s.busy && s.loss == nil
	s.changed.Broadcast()
	s.mu.Unlock()
	if finished {
		_ = s.stream.tcp.SetDeadline(time.Now().Add(wsCloseWait))
		_ = s.socket.Close(websocket.StatusNormalClosure, "")
	}
}

func (s *wsSession) await() sessionEnd {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.loss == nil || s.busy {
		s.changed.Wait()
	}
	if s.sessionEnd.cut && !s.reported {
		s.sessionEnd.unreported = s.loss
	}
	return s.sessionEnd
}
