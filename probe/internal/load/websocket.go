package load

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// wsCarrier sends one target's pings, or messages, over WebSocket connections.
type wsCarrier struct {
	*keeper[*wsSession]
	request *http.Request
	message []byte
	tls     *tls.Config
}

func carryWebSocket(c *Client, o *origin, target vegeta.Target) (carrier, error) {
	request, err := target.Request()
	switch {
	case err != nil:
		return nil, err
	case request.Method != http.MethodGet:
		return nil, fmt.Errorf("a WebSocket cannot open with %s: use GET", request.Method)
	case c.config.ExpectBody != "" && len(target.Body) == 0:
		return nil, errors.New("a WebSocket ping has no answer to search: pass --body with a message, or drop --expect-body")
	}
	request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, " ", "%20")
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "rollprobe")
	}
	w := &wsCarrier{request: request, message: target.Body, tls: offering(o.tls, "http/1.1")}
	w.keeper = newKeeper(c, o, w.open)
	w.addTarget()
	return w, nil
}

func (w *wsCarrier) send(r recording.Request, report func(recording.Request)) {
	w.keeper.send(r, report, w.exchange)
}

func (w *wsCarrier) ask(r *recording.Request, link *conn, deadline time.Time) {
	w.keeper.ask(r, link, deadline, w.exchange)
}

func (w *wsCarrier) exchange(s *wsSession, r *recording.Request, deadline time.Time) error {
	r.Status, r.Pod = http.StatusSwitchingProtocols, s.pod
	return s.exchange(r, w.message, deadline)
}

//nolint:bodyclose // the session owns the connection
func (w *wsCarrier) open(r *recording.Request, link *conn, deadline time.Time, hangUp func(bool)) (*wsSession, error) {
	stream, err := secure(link, w.tls, deadline)
	if err != nil {
		return nil, err
	}
	config := &w.client.config
	wire := &wsWire{tcp: link.tcp, stream: stream, limit: maxHeaderBytes}
	s := &wsSession{
		wire: wire, hangUp: hangUp, want: []byte(config.ExpectBody), busy: true, ended: make(chan struct{}),
	}
	s.changed.L = &s.mu
	options := &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: wire, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		HTTPHeader: w.request.Header, Host: w.request.Host, OnPongReceived: s.sawPong,
		Subprotocols: strings.Fields(strings.ReplaceAll(strings.Join(w.request.Header.Values("Sec-WebSocket-Protocol"), ","), ",", " ")),
	}
	s.socket, _, err = websocket.Dial(context.Background(), w.request.URL.String(), options)
	if wire.status != 0 {
		s.pod = clip(wire.header.Get(config.PodHeader))
		r.Status, r.Pod, wire.header = wire.status, s.pod, nil
	}
	if err != nil {
		return nil, w.refusal(r, wire)
	}
	s.socket.SetReadLimit(-1) // messages are searched as they come, and not kept
	if err = link.tcp.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	go s.read()
	return s, nil
}

// refusal says why a handshake failed.
func (w *wsCarrier) refusal(r *recording.Request, wire *wsWire) error {
	config := &w.client.config
	if wire.limit < maxHeaderBytes {
		r.Stage = recording.Reading
	}
	switch {
	case wire.status == 0 && wire.failure() != nil:
		return wire.failure()
	case wire.status == 0:
		return malformed("the server did not answer in HTTP, or its headers are over 1 MiB")
	case wire.status == http.StatusSwitchingProtocols:
		return malformed("the WebSocket handshake is not valid")
	}
	if r.Stage = recording.Answered; len(config.ExpectStatus) > 0 && config.expects(wire.status) {
		return errExpectedRefusal
	}
	return badStatus(wire.status, "the server did not upgrade to a WebSocket")
}

// wsWire lends the library one connection, and remembers the transport's own errors.
type wsWire struct {
	tcp    *net.TCPConn
	stream net.Conn
	// limit is how much more may be read.
	limit             int64
	status            int
	header            http.Header
	sendErr, fetchErr atomic.Pointer[error]
}

// RoundTrip carries the handshake.
func (w *wsWire) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Write(w); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(w)
	response, err := http.ReadResponse(reader, request)
	for err == nil && response.StatusCode < http.StatusOK && response.StatusCode != http.StatusSwitchingProtocols {
		response, err = http.ReadResponse(reader, request)
	}
	if err != nil {
		return nil, err
	}
	w.status, w.header, w.limit = response.StatusCode, response.Header, math.MaxInt64
	if response.Body, response.ContentLength = http.NoBody, 0; w.status == http.StatusSwitchingProtocols {
		response.Body = struct {
			io.Reader
			io.WriteCloser
		}{reader, w}
	}
	return response, nil
}

func (w *wsWire) Read(p []byte) (int, error) {
	if w.limit <= 0 {
		return 0, io.ErrShortBuffer
	}
	n, err := w.stream.Read(p)
	if w.limit -= int64(n); err != nil {
		w.fetchErr.CompareAndSwap(nil, &err)
	}
	return n, err
}

// Write leaves a failure to the reader, which may yet find a close frame that came before it.
func (w *wsWire) Write(p []byte) (int, error) {
	n, err := w.stream.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.fetchErr.CompareAndSwap(nil, &err)
		return n, err
	}
	if err != nil {
		w.sendErr.CompareAndSwap(nil, &err)
	}
	return len(p), nil
}

// Close only wakes whoever waits. The session's reader closes the socket.
func (w *wsWire) Close() error { return w.tcp.SetDeadline(time.Now()) }

// failure is the transport's error, if it had one.
func (w *wsWire) failure() error {
	fetchErr, sendErr := w.fetchErr.Load(), w.sendErr.Load()
	switch {
	case fetchErr == nil:
		return nil
	case errors.Is(*fetchErr, io.EOF) && sendErr != nil:
		return *sendErr // the write took the reset, and left the read only an end
	}
	return *fetchErr
}
