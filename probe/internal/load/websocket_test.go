package load

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func acceptWith(handle func(*websocket.Conn)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Pod", "web-1")
		if socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}}); err == nil {
			handle(socket)
			_ = socket.CloseNow()
		}
	}
}

func serveWS(t *testing.T, handle http.HandlerFunc) string {
	return strings.Replace(serveHTTP(t, handle), "http", "ws", 1)
}

// onlyListen answers pings and close frames, and never sends a message.
func onlyListen(socket *websocket.Conn) (err error) {
	for err == nil {
		_, _, err = socket.Read(context.Background())
	}
	return err
}

func TestWebSocketPingsAServerThatDoesNotEcho(t *testing.T) {
	t.Parallel()
	ends := make(chan websocket.StatusCode, 8)
	handle := acceptWith(func(socket *websocket.Conn) { ends <- websocket.CloseStatus(onlyListen(socket)) })
	secure := httptest.NewTLSServer(handle)
	defer secure.Close()
	for _, address := range []string{serveWS(t, handle), "wss://" + secure.Listener.Addr().String()} {
		c := newSessionClient(t, http.MethodGet, address)
		for i, lane := range []recording.Lane{recording.ReuseLane, recording.ReuseLane, recording.NewLane} {
			if got := c.sendOn(lane); got.Error != "" || got.Pod != "web-1" || got.Reused != (i == 1) || got.Stage != recording.Answered {
				t.Errorf("%s, request %d: got %+v", address, i, got)
			}
		}
		if got := c.check(t); got != "" {
			t.Errorf("%s: a direct check got %s", address, got)
		}
		if got := c.turnover(); got != (recording.Turnover{}) {
			t.Errorf("%s: got %+v, want nothing blamed on the server", address, got)
		}
	}
	eventually(t, "the prober has closed a connection cleanly", func() bool { return len(ends) > 0 && <-ends == websocket.StatusNormalClosure })
}

func TestWebSocketMessages(t *testing.T) {
	t.Parallel()
	address := serveWS(t, acceptWith(func(socket *websocket.Conn) {
		for {
			kind, message, err := socket.Read(context.Background())
			switch {
			case err != nil, string(message) == "cut":
				return
			case string(message) == "close":
				_ = socket.Close(websocket.StatusGoingAway, "secret")
			case string(message) != "ignore":
				_ = socket.Write(context.Background(), kind, []byte(strings.Repeat("news", 1<<16)))
				_ = socket.Write(context.Background(), kind, []byte(socket.Subprotocol()+kind.String()+string(message)))
			}
		}
	}))
	chat := func(c *Config) { c.Targets[0].Header.Set("Sec-WebSocket-Protocol", "mail, chat") }
	newSessionClient(t, http.MethodGet, address, withBody("hi"), expecting("chatMessageTexthi"), chat).want(t, "")
	newSessionClient(t, http.MethodGet, address, withBody("\xff"), expecting("MessageBinary")).want(t, "")
	newSessionClient(t, http.MethodGet, address, withBody("ignore"), shortTimeout).want(t, recording.Timeout)
	wrong := newSessionClient(t, http.MethodGet, address, withBody("hi"), expecting("bye"), shortTimeout)
	eventually(t, "wrong answers come in time", func() bool { return wrong.sendOn(recording.NewLane).Error == recording.Assertion })
	for message, want := range map[string]string{"cut": recording.WSCut, "close": recording.WSClosed} {
		c := newSessionClient(t, http.MethodGet, address, withBody(message))
		got := c.want(t, want)
		if k := c.targets[0].transport.(*sessionTransport[*wsSession]); c.turnover().Resent > 0 || len(k.idleFailures) > 0 || strings.Contains(got.Detail, "secret") {
			t.Errorf("%s: got %+v and %+v, want one drop and no resend", message, got, c.turnover())
		}
	}
}

func TestPersistentWebSocketTellsACleanCloseFromACut(t *testing.T) {
	t.Parallel()
	for code, want := range map[websocket.StatusCode]string{0: "ws-cut", 1000: "", 1001: "", 1012: "", 4000: "", 1011: "ws-error"} {
		sockets := make(chan *websocket.Conn, 8)
		var refusing atomic.Bool
		refused := make(chan bool)
		accept := acceptWith(func(socket *websocket.Conn) { sockets <- socket; _ = onlyListen(socket) })
		c := newSessionClient(t, http.MethodGet, serveWS(t, func(w http.ResponseWriter, r *http.Request) {
			if refusing.Swap(false) {
				close(refused)
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			accept(w, r)
		}))
		c.want(t, "")
		refusing.Store(true)
		if code == 0 {
			_ = (<-sockets).CloseNow()
		} else {
			_ = (<-sockets).Close(code, "")
		}
		<-refused
		<-sockets
		reconnected := time.Since(c.Epoch)

		if got := c.want(t, want); want != "" && (got.End >= reconnected || !got.Reused || got.Pod != "web-1" || got.Seq != 7) {
			t.Errorf("code %d: got %+v, want it timed at the loss, before %s", code, got, reconnected)
		}
		c.want(t, "")
		got := c.turnover()
		if got.Closed+got.Cut != 1 || (got.Cut == 1) != (want != "") || got.Reconnected != 1 || got.LongestAway <= 0 {
			t.Errorf("code %d: got %+v", code, got)
		}
	}
}

func TestAPingThatCrossesACleanCloseIsSentOnceMore(t *testing.T) {
	t.Parallel()
	for closes, want := range map[int32]string{1: "", 2: recording.WSClosed} {
		var connections atomic.Int32
		c := newSessionClient(t, http.MethodGet, serveWS(t, func(w http.ResponseWriter, r *http.Request) {
			closing := connections.Add(1) <= closes
			socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{OnPingReceived: func(context.Context, []byte) bool { return !closing }})
			if err == nil && closing {
				_ = socket.Close(websocket.StatusGoingAway, "")
			} else if err == nil {
				_ = onlyListen(socket)
			}
		}))
		if c.want(t, want); c.turnover().Resent != 1 || connections.Load() != 2 {
			t.Errorf("got %+v over %d connections, want one resend", c.turnover(), connections.Load())
		}
	}
}

func TestWebSocketHandshakes(t *testing.T) {
	t.Parallel()
	const unauthorized = "HTTP/1.1 401 No\r\nContent-Length: 9\r\n\r\n"
	for answer, want := range map[string]string{
		okResponse: "http-200", unauthorized: "http-401", "": "eof", "HTTP/1.1 101 Go\r\nUp": "truncated", "SSH-2.0\r\n\r\n": "malformed",
		"HTTP/1.1 302 Moved\r\nLocation: /\r\n\r\n": "http-302", "HTTP/1.1 101 Go\r\n\r\n": "malformed",
	} {
		newSessionClient(t, http.MethodGet, "ws://"+serveTCP(t, respondWith(answer))).want(t, want)
	}
	newSessionClient(t, http.MethodGet, "ws://"+serveTCP(t, respondWith(unauthorized)), func(c *Config) { c.ExpectStatus = []StatusRange{{401, 401}} }).want(t, "")
	newSessionClient(t, http.MethodGet, "ws://"+serveTCP(t, func(conn *net.TCPConn) {
		for _, err := io.WriteString(conn, "HTTP/1.1 101 Go\r\nA: "); err == nil; {
			_, err = io.WriteString(conn, strings.Repeat("b", 4<<10))
		}
	})).want(t, recording.Malformed)
}
