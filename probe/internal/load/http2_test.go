package load

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func serveH2(t *testing.T, secure bool, handle http.HandlerFunc) (*httptest.Server, string) {
	server := httptest.NewUnstartedServer(handle)
	t.Cleanup(server.Close)
	if server.EnableHTTP2 = secure; secure {
		server.StartTLS()
		return server, "h2://" + server.Listener.Addr().String()
	}
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	return server, "h2c://" + server.Listener.Addr().String()
}

// frames is a server's side of one connection, for behaviour that a real server cannot be made to show.
type frames struct {
	*http2.Framer
	// nth counts connections, from 1.
	nth int32
}

// serveFrames calls handle for each request, and closes the connection when it returns false.
func serveFrames(t *testing.T, handle func(f frames, stream uint32) bool, settings ...http2.Setting) string {
	var connections atomic.Int32
	return "h2c://" + serveTCP(t, func(conn *net.TCPConn) {
		f := frames{http2.NewFramer(conn, conn), connections.Add(1)}
		_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
		for err := f.WriteSettings(settings...); err == nil; {
			var frame http2.Frame
			frame, err = f.ReadFrame()
			if headers, is := frame.(*http2.HeadersFrame); is && !handle(f, headers.StreamID) {
				break
			}
		}
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
}

func (f frames) headers(stream uint32, last bool, pairs ...string) bool {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := 0; i < len(pairs); i += 2 {
		_ = encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1], Sensitive: true})
	}
	return f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndStream: last, EndHeaders: true}) == nil
}

func (f frames) ok(stream uint32) bool { return f.headers(stream, true, ":status", "200") }

func TestHTTP2SpeaksToARealServer(t *testing.T) {
	t.Parallel()
	// Both bodies are larger than the flow-control windows, and the header is larger than a frame.
	body, long := strings.Repeat("x", 5<<20)+"end", strings.Repeat("y", 40<<10)
	for _, secure := range []bool{false, true} {
		_, address := serveH2(t, secure, func(w http.ResponseWriter, r *http.Request) {
			got, _ := io.ReadAll(r.Body)
			user, _, _ := r.BasicAuth()
			if r.ProtoMajor != 2 || r.Host != "shop" || r.URL.RawQuery != "a=b" || r.Header.Get("Long") != long || user != "me" {
				w.WriteHeader(http.StatusBadRequest)
			}
			w.Header().Set("X-Pod", "web-"+r.Header.Get(seqHeader))
			_, _ = w.Write(got)
		})
		c := newSessionClient(t, http.MethodPut, strings.Replace(address, "//", "//me:secret@", 1)+"/?a=b", withBody(body), expecting("xend"), func(c *Config) {
			c.Targets[0].Header = http.Header{"Host": {"shop"}, "Long": {long}, "Connection": {"close"}}
		})
		for i, lane := range []recording.Lane{recording.ReuseLane, recording.ReuseLane, recording.NewLane} {
			got := c.sendOn(lane)
			if got.Error != "" || got.Pod != "web-7" || got.BytesIn != uint64(len(body)) || got.Reused != (i == 1) || got.Stage != recording.Answered {
				t.Errorf("%s, request %d: got %+v", address, i, got)
			}
		}
		if got := c.check(t); got != "" {
			t.Errorf("%s: a direct check got %s", address, got)
		}
	}
}

func TestHTTP2GracefulShutdownDropsNothingThatWasTaken(t *testing.T) {
	t.Parallel()
	arrived, finish := make(chan bool), make(chan bool)
	server, address := serveH2(t, false, func(http.ResponseWriter, *http.Request) { arrived <- true; <-finish })
	c := newSessionClient(t, http.MethodGet, address)
	first := c.start()
	<-arrived
	second := c.start()
	<-arrived
	stopped := make(chan error)
	go func() { stopped <- server.Config.Shutdown(t.Context()) }()
	eventually(t, "the GOAWAY is seen", c.sawGoAway)
	close(finish)
	if first, second := <-first, <-second; first.Error != "" || second.Error != "" || !second.Reused {
		t.Errorf("got %+v and %+v, want two good streams on one connection", first, second)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	if got, want := c.turnover(), (recording.Turnover{Closed: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestHTTP2Errors(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		serve  func(frames, uint32) bool
		want   string
		resent int
	}{
		"GOAWAY before the stream": {func(f frames, id uint32) bool {
			return f.nth > 1 && f.ok(id) || f.WriteGoAway(0, http2.ErrCodeNo, nil) != nil
		}, "", 1},
		"refused once": {func(f frames, id uint32) bool {
			return f.nth > 1 && f.ok(id) || f.WriteRSTStream(id, http2.ErrCodeRefusedStream) == nil
		}, "", 1},
		"GOAWAY, and the next connection is cut": {func(f frames, _ uint32) bool {
			return f.nth == 1 && f.WriteGoAway(0, http2.ErrCodeNo, nil) == nil
		}, "eof", 1},
		"GOAWAY twice": {func(f frames, id uint32) bool {
			return f.nth > 2 && f.ok(id) || f.WriteGoAway(0, http2.ErrCodeNo, nil) == nil
		}, "h2-refused", 1},
		"GOAWAY after the stream": {func(f frames, id uint32) bool { return f.WriteGoAway(id, http2.ErrCodeNo, nil) == nil && f.ok(id) }, "", 0},
		"GOAWAY and a close":      {func(f frames, id uint32) bool { return f.WriteGoAway(id, http2.ErrCodeNo, nil) != nil }, "eof", 0},
		"GOAWAY with an error": {func(f frames, id uint32) bool {
			return f.WriteGoAway(id, http2.ErrCodeInternal, []byte("secret")) != nil
		}, "h2-goaway", 0},
		"cut":             {func(frames, uint32) bool { return false }, "eof", 0},
		"cut in the body": {func(f frames, id uint32) bool { return !f.headers(id, false, ":status", "200") }, "truncated", 0},
		"short body":      {func(f frames, id uint32) bool { return f.headers(id, true, ":status", "200", "content-length", "9") }, "truncated", 0},
		"reset":           {func(f frames, id uint32) bool { return f.WriteRSTStream(id, http2.ErrCodeCancel) == nil }, "h2-reset", 0},
		"early hints":     {func(f frames, id uint32) bool { return f.headers(id, false, ":status", "103") && f.ok(id) }, "", 0},
		"bad status":      {func(f frames, id uint32) bool { return f.headers(id, true, ":status", "503") }, "http-503", 0},
		"no status":       {func(f frames, id uint32) bool { return f.headers(id, true, ":status", "secret") }, "malformed", 0},
		"bad header":      {func(f frames, id uint32) bool { return f.headers(id, true, ":status", "200", "Secret", "") }, "malformed", 0},
		"body first":      {func(f frames, id uint32) bool { return f.WriteData(id, true, nil) == nil }, "malformed", 0},
		"endless headers": {func(f frames, id uint32) bool {
			field := []byte("\x00\x01a\x64" + strings.Repeat("b", 100))
			for err := f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: field}); err == nil; {
				err = f.WriteContinuation(id, false, field)
			}
			return false
		}, "malformed", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSessionClient(t, http.MethodGet, serveFrames(t, test.serve))
			got := c.want(t, test.want)
			if strings.Contains(strings.ToLower(got.Detail), "secret") || (got.Detail == recording.AfterGoAway) != (name == "GOAWAY and a close") {
				t.Errorf("detail = %q", got.Detail)
			}
			if got := c.turnover().Resent; got != test.resent {
				t.Errorf("resent %d times, want %d", got, test.resent)
			}
		})
	}
}

func TestHTTP2GivesUpAConnectionThatTimesOut(t *testing.T) {
	t.Parallel()
	c := newSessionClient(t, http.MethodGet, serveFrames(t, func(frames, uint32) bool { return true }), shortTimeout)
	for range 2 {
		if got := c.want(t, recording.Timeout); got.Reused {
			t.Errorf("got %+v, want a new connection", got)
		}
	}
}

func TestIdleHTTP2AnswersPingAndLeavesOnGoAway(t *testing.T) {
	t.Parallel()
	acknowledged := make(chan bool, 1)
	c := newSessionClient(t, http.MethodGet, serveFrames(t, func(f frames, id uint32) bool {
		f.ok(id)
		_ = f.WritePing(false, [8]byte{7})
		pong := false
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if ping, is := frame.(*http2.PingFrame); is && ping.IsAck() && ping.Data[0] == 7 {
				pong = f.WriteGoAway(id, http2.ErrCodeNo, nil) == nil
			}
		}
		acknowledged <- pong
		return false
	}))
	c.want(t, "")
	if !<-acknowledged {
		t.Error("the connection closed with the ping unanswered")
	}
}

func TestHTTP2KeepsToTheServersLimitOnStreams(t *testing.T) {
	t.Parallel()
	var both sync.WaitGroup
	both.Add(2)
	arrived := make(chan bool, 2)
	c := newSessionClient(t, http.MethodGet, serveFrames(t, func(f frames, id uint32) bool {
		arrived <- true
		both.Done()
		both.Wait()
		return f.ok(id)
	}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1}))
	first := c.start()
	<-arrived
	if second, first := c.want(t, ""), <-first; second.Reused || first.Error != "" {
		t.Errorf("got %+v and %+v, want a connection for each", first, second)
	}
}

func TestHTTP2AgainstAServerWithoutIt(t *testing.T) {
	t.Parallel()
	secure := httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	newSessionClient(t, http.MethodGet, "h2://"+secure.Listener.Addr().String()).want(t, recording.TLS)
	newSessionClient(t, http.MethodGet, "h2c://"+serveTCP(t, func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})).want(t, recording.Malformed)
}

func FuzzHTTP2Answers(f *testing.F) {
	var seed bytes.Buffer
	server := frames{Framer: http2.NewFramer(&seed, nil)}
	_ = server.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 9})
	_ = server.WritePing(false, [8]byte{})
	_ = server.WriteWindowUpdate(1, 9)
	server.headers(1, false, ":status", "200", "content-type", "application/grpc")
	_ = server.WriteData(1, false, frameGRPC([]byte{8, 1}))
	_ = server.WriteGoAway(1, http2.ErrCodeNo, nil)
	server.headers(1, true, "grpc-status", "0")
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, answer []byte) {
		s := newH2Session(&Config{}, &net.TCPConn{}, bytes.NewReader(answer), io.Discard, func(bool) {})
		body := &grpcBody{limit: 64}
		stream := &h2Stream{body: body, done: make(chan struct{})}
		if err := s.begin(stream); err != nil {
			t.Fatal(err)
		}
		s.read()
		if <-stream.done; stream.err == nil && stream.status < http.StatusOK || len(body.start) > body.limit {
			t.Errorf("got status %d and %d bytes kept, with no error", stream.status, len(body.start))
		}
		if code, err := grpcCodeOf(stream.h2Response); err == nil && (code < 0 || code >= len(grpcCodes)) {
			t.Errorf("got code %d, which has no name", code)
		}
		isServing(body.start)
	})
}
