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
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	vegeta "github.com/tsenart/vegeta/v12/lib"
	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var webSocketProtocol = Protocol{
	Schemes: []string{"ws", "wss"}, tlsScheme: "wss", upgrades: true, Alias: "websocket", NoteIfInferred: true,
	synonyms: map[string]string{"kubernetes.io/ws": "ws", "kubernetes.io/wss": "wss"}, Method: http.MethodGet,
	isSafe: func(_ *url.URL, t vegeta.Target) bool { return len(t.Body) == 0 }, newTransport: newWebSocketTransport,
}

type wsDialer struct {
	client  *Client
	config  *Config
	request *http.Request
	tls     *tls.Config
}

func newWebSocketTransport(c *Client, o *origin, target vegeta.Target) (transport, error) {
	request, err := newHTTPRequest(target)
	switch {
	case err != nil:
		return nil, err
	case request.Method != http.MethodGet:
		return nil, fmt.Errorf("a WebSocket cannot open with %s: use GET", request.Method)
	case c.config.ExpectBody != "" && len(target.Body) == 0:
		return nil, errors.New("a WebSocket ping has no answer to search: pass --body with a message, or drop --expect-body")
	}
	dialer := &wsDialer{client: c, config: &c.config, request: request, tls: o.tls}
	pool := newSessionPool(c, o, dialer.open)
	pool.addTarget()
	return &sessionTransport[*wsSession]{pool, func(s *wsSession, r *recording.Request, seq string, deadline time.Time) error {
		if seq != "" {
			c.noteGood(&s.stream.authorship)
		}
		r.Status, r.Pod = http.StatusSwitchingProtocols, s.pod
		return s.exchange(r, target.Body, deadline)
	}}, nil
}

//nolint:bodyclose // the session owns the connection
func (w *wsDialer) open(r *recording.Request, seq string, cn *conn, deadline time.Time, closeConn func(bool)) (*wsSession, error) {
	inner, err := startTLS(cn, w.tls, "http/1.1", deadline)
	if err != nil {
		return nil, err
	}
	stream := &wsStream{tcp: cn.tcp, inner: inner, limit: maxHeaderBytes}
	s := &wsSession{
		stream: stream, closeConn: closeConn, want: []byte(w.config.ExpectBody), busy: true, ended: make(chan struct{}),
	}
	s.changed.L = &s.mu
	request := w.request
	if seq != "" {
		request = w.config.Marking.mark(request, seq)
	}
	options := &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: stream, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		HTTPHeader: request.Header, Host: w.request.Host, OnPongReceived: s.sawPong,
		Subprotocols: strings.Fields(strings.ReplaceAll(strings.Join(w.request.Header.Values("Sec-WebSocket-Protocol"), ","), ",", " ")),
	}
	s.socket, _, err = websocket.Dial(context.Background(), request.URL.String(), options)
	if stream.status != 0 {
		s.pod = truncate(stream.header.Get(w.config.PodHeader))
		r.Status, r.Pod, stream.pod, stream.header = stream.status, s.pod, s.pod, nil
	}
	if err != nil {
		return nil, w.handshakeError(r, stream)
	}
	s.socket.SetReadLimit(-1) // messages are searched as they come, and not kept
	if err = cn.tcp.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	go s.read()
	return s, nil
}

func (w *wsDialer) handshakeError(r *recording.Request, stream *wsStream) error {
	if stream.limit < maxHeaderBytes {
		r.Stage = recording.Reading
	}
	switch {
	case stream.status == 0 && stream.failure() != nil:
		return stream.failure()
	case stream.status == 0:
		return malformed("the server did not answer in HTTP, or its headers are over 1 MiB")
	case stream.status == http.StatusSwitchingProtocols:
		return malformed("the WebSocket handshake is not valid")
	}
	if r.Stage = recording.Answered; len(w.config.ExpectStatus) > 0 && w.config.expects(stream.status) {
		return errExpectedStatus
	}
	return w.client.withAuthor(badStatus(stream.status, "the server did not upgrade to a WebSocket"), &stream.response)
}

// wsStream gives the WebSocket library one existing connection, and remembers its read and write errors.
type wsStream struct {
	tcp   *net.TCPConn
	inner net.Conn
	// limit is how much more may be read.
	limit int64
	response
	header            http.Header
	writeErr, readErr atomic.Pointer[error]
}

// RoundTrip sends the opening handshake.
func (w *wsStream) RoundTrip(request *http.Request) (*http.Response, error) {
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
	for name, values := range response.Header {
		w.noteAuthor([]byte(name), []byte(values[0]))
	}
	// An error page comes with its headers, so a slow one is not waited for.
	if w.status >= http.StatusBadRequest && w.tcp.SetReadDeadline(time.Now().Add(closeWait)) == nil {
		_, _ = io.CopyN(w.keepPage(io.Discard), response.Body, maxPageKept)
	}
	if response.Body, response.ContentLength = http.NoBody, 0; w.status == http.StatusSwitchingProtocols {
		response.Body = struct {
			io.Reader
			io.WriteCloser
		}{reader, w}
	}
	return response, nil
}

func (w *wsStream) Read(p []byte) (int, error) {
	if w.limit <= 0 {
		return 0, io.ErrShortBuffer
	}
	n, err := w.inner.Read(p)
	if w.limit -= int64(n); err != nil {
		w.readErr.CompareAndSwap(nil, &err)
	}
	return n, err
}

// Write only stores an error. The reader reports it, as it may first find a close frame.
func (w *wsStream) Write(p []byte) (int, error) {
	n, err := w.inner.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.readErr.CompareAndSwap(nil, &err)
		return n, err
	}
	if err != nil {
		w.writeErr.CompareAndSwap(nil, &err)
	}
	return len(p), nil
}

// Close only interrupts blocked calls. The session's reader closes the socket.
func (w *wsStream) Close() error { return w.tcp.SetDeadline(time.Now()) }

// failure is the transport's error, if it had one.
func (w *wsStream) failure() error {
	return connError(ptr.Deref(w.readErr.Load(), nil), ptr.Deref(w.writeErr.Load(), nil))
}
