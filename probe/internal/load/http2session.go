package load

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// These are HTTP/2's initial values.
	h2FrameSize, h2TableSize, h2FirstWindow = 16 << 10, 4 << 10, 65_535
	// h2Window is the receive window. It costs no memory, as bodies are not kept.
	h2Window     = 4 << 20
	h2HeaderSize = 256 << 10
	h2LastStream = math.MaxInt32 - 2
	// h2NoTable starts a connection's first header block. It sets HPACK's table size to 0.
	h2NoTable = 0x20
)

var errNotProcessed = &failure{name: recording.H2Refused, detail: "the server would not take the stream", unprocessed: true}

// h2Session is one HTTP/2 connection. It works on frames, as the libraries' clients do not say
// which streams a GOAWAY left unprocessed.
type h2Session struct {
	config    *Config
	tcp       *net.TCPConn
	framer    *http2.Framer
	closeConn func(abort bool)
	// unacknowledged counts the bytes read since the last WINDOW_UPDATE. Only the reader uses it.
	unacknowledged uint32

	// writing guards out and block. Lock it before mu.
	writing sync.Mutex
	out     *bufio.Writer
	block   []byte

	mu sync.Mutex
	// changed wakes senders when a window grows or a stream ends.
	changed              sync.Cond
	streams              map[uint32]*h2Stream
	nextID               uint32
	reserved, maxStreams int64
	window, streamWindow int64
	// goAway is the code of the server's last GOAWAY, if it sent one.
	goAway            *http2.ErrCode
	writeErr, readErr error
	sessionEnd        sessionEnd
	// draining is closed when the session takes no more requests.
	draining chan struct{}
}

type h2Stream struct {
	h2Response
	id             uint32
	window         int64
	unacknowledged uint32
	body           io.Writer
	err            error
	// closedByServer is set when the server has reset the stream or will never process it, so no RST_STREAM is needed.
	closedByServer bool
	done           chan struct{}
}

func newH2Session(config *Config, tcp *net.TCPConn, in io.Reader, out io.Writer, closeConn func(bool)) *h2Session {
	s := &h2Session{
		config: config, tcp: tcp, closeConn: closeConn, out: bufio.NewWriter(out), streams: map[uint32]*h2Stream{}, draining: make(chan struct{}),
		nextID: 1, reserved: 1, maxStreams: math.MaxInt32, window: h2FirstWindow, streamWindow: h2FirstWindow,
	}
	s.changed.L, s.framer = &s.mu, http2.NewFramer(s.out, in)
	s.framer.ReadMetaHeaders, s.framer.MaxHeaderListSize = hpack.NewDecoder(h2TableSize, nil), h2HeaderSize
	s.framer.SetMaxReadFrameSize(h2FrameSize)
	return s
}

// openH2 waits for the server's settings, which show that it speaks HTTP/2 and how many streams it takes.
func openH2(config *Config, cn *conn, secured *tls.Config, deadline time.Time, closeConn func(bool)) (*h2Session, error) {
	stream, err := startTLS(cn, secured, "h2", deadline)
	if err != nil {
		return nil, err
	}
	if over, is := stream.(*tls.Conn); is && over.ConnectionState().NegotiatedProtocol != "h2" {
		return nil, &failure{name: recording.TLS, detail: "the server does not offer HTTP/2"}
	}
	in := bufio.NewReader(stream)
	s := newH2Session(config, cn.tcp, in, stream, closeConn)
	s.write(func() {
		_, _ = s.out.WriteString(http2.ClientPreface)
		_ = s.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: h2Window},
			http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: h2HeaderSize})
		_ = s.framer.WriteWindowUpdate(0, h2Window-h2FirstWindow)
	})
	const typeAt = 3
	start, err := in.Peek(typeAt + 1)
	if err != nil {
		return nil, s.explain(err)
	}
	if kind := http2.FrameType(start[typeAt]); kind != http2.FrameSettings && kind != http2.FrameGoAway {
		return nil, malformed("the server did not answer in HTTP/2")
	}
	if err = s.readFrame(); err != nil {
		return nil, s.explain(err)
	}
	if err = cn.tcp.SetReadDeadline(time.Time{}); err != nil {
		return nil, err
	}
	go s.read()
	return s, nil
}

// write only stores an error. The reader reports it, as it may first find a GOAWAY or a response.
func (s *h2Session) write(frames func()) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.tcp.SetWriteDeadline(time.Now().Add(s.config.Timeout))
	frames()
	err := s.out.Flush() // it remembers the errors of frames
	if err == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeErr == nil {
		s.writeErr = err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.tcp.SetReadDeadline(time.Now())
	}
}

// roundTrip sends one request, for which room is reserved, and copies the response's body to sink.
func (s *h2Session) roundTrip(head []byte, seq string, body []byte, sink io.Writer, deadline time.Time) (h2Response, error) {
	stream := &h2Stream{body: sink, done: make(chan struct{})}
	if s.wasIdle() {
		waitForReader(s.tcp, s.draining)
	}
	var err error
	s.write(func() {
		if err = s.begin(stream); err == nil {
			s.writeHead(stream.id, head, seq, len(body) == 0)
			// A short body leaves in the same packet.
			if size := s.takeWindow(stream, len(body), false); size > 0 {
				_ = s.framer.WriteData(stream.id, size == len(body), body[:size])
				body = body[size:]
			}
		}
	})
	if err != nil {
		return h2Response{}, err
	}
	defer time.AfterFunc(time.Until(deadline), func() { s.expire(stream) }).Stop()
	for size := s.takeWindow(stream, len(body), true); size > 0; size = s.takeWindow(stream, len(body), true) {
		s.write(func() { _ = s.framer.WriteData(stream.id, size == len(body), body[:size]) })
		body = body[size:]
	}
	if <-stream.done; !stream.closedByServer && (stream.err != nil || len(body) > 0) {
		s.write(func() { _ = s.framer.WriteRSTStream(stream.id, http2.ErrCodeCancel) })
	}
	return stream.h2Response, stream.err
}

func (s *h2Session) wasIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextID > 1 && len(s.streams) == 0
}

func (s *h2Session) begin(stream *h2Stream) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.goAway != nil, s.readErr != nil && s.nextID > 1:
		return errNotProcessed
	case s.readErr != nil:
		return s.readErr
	}
	stream.id, stream.window = s.nextID, s.streamWindow
	s.streams[stream.id] = stream
	if s.nextID += 2; s.nextID > h2LastStream-2*maxInFlight {
		s.drain(sessionEnd{})
	}
	return nil
}

func (s *h2Session) writeHead(id uint32, head []byte, seq string, last bool) {
	block := s.block[:0]
	if id == 1 {
		block = append(block, h2NoTable)
	}
	if block = append(block, head...); seq != "" {
		block = appendH2Field(block, "x-vegeta-seq", "", seq)
	}
	s.block = block
	size := min(len(block), h2FrameSize)
	_ = s.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block[:size], EndStream: last, EndHeaders: size == len(block)})
	for block = block[size:]; len(block) > 0; block = block[size:] {
		size = min(len(block), h2FrameSize)
		_ = s.framer.WriteContinuation(id, size == len(block), block[:size])
	}
}

// takeWindow returns how much of a body may go in the next frame, and 0 once the stream has ended.
func (s *h2Session) takeWindow(stream *h2Stream, want int, wait bool) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for want > 0 && s.streams[stream.id] != nil {
		if size := min(int64(want), h2FrameSize, s.window, stream.window); size > 0 {
			s.window, stream.window = s.window-size, stream.window-size
			return int(size)
		}
		if !wait {
			break
		}
		s.changed.Wait()
	}
	return 0
}

// expire times a stream out and retires its connection, because every request to a vanished pod would time out too.
func (s *h2Session) expire(stream *h2Stream) {
	s.onStream(stream.id, func(stream *h2Stream) {
		s.end(stream, os.ErrDeadlineExceeded, false)
		s.drain(sessionEnd{})
	})
}

// end finishes a stream. The caller holds mu.
func (s *h2Session) end(stream *h2Stream, err error, closedByServer bool) {
	delete(s.streams, stream.id)
	stream.err, stream.closedByServer = err, closedByServer
	close(stream.done)
	s.changed.Broadcast()
}

// drain stops new requests, and keeps the first reason given. The caller holds mu.
func (s *h2Session) drain(why sessionEnd) {
	if !s.isDraining() {
		why.at = time.Now()
		s.sessionEnd = why
		close(s.draining)
	}
}

func (s *h2Session) isDraining() bool { return !s.sessionEnd.at.IsZero() }

func (s *h2Session) reserve() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isDraining() || s.reserved >= s.maxStreams {
		return false
	}
	s.reserved++
	return true
}

func (s *h2Session) release() { s.update(func() { s.reserved-- }) }

func (s *h2Session) retire() { s.update(func() { s.drain(sessionEnd{}) }) }

// update runs change under mu, and then closes the connection if it is draining and has no requests.
func (s *h2Session) update(change func()) {
	s.mu.Lock()
	change()
	finished, gotGoAway := s.isDraining() && s.reserved == 0, s.sessionEnd.closed
	s.mu.Unlock()
	if !finished {
		return
	}
	if !gotGoAway {
		s.write(func() { _ = s.framer.WriteGoAway(0, http2.ErrCodeNo, nil) })
	}
	// Close with a reset: servers do not close on a client's GOAWAY, and TIME_WAIT would use up this machine's ports.
	s.closeConn(!gotGoAway)
}

func (s *h2Session) await() sessionEnd {
	<-s.draining
	return s.sessionEnd
}
