package load

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

var (
	newLane   = []recording.Lane{recording.NewLane}
	reuseLane = []recording.Lane{recording.ReuseLane}
	bothLanes = []recording.Lane{recording.NewLane, recording.ReuseLane}
)

func configFor(url string) Config {
	return Config{
		Targets: []vegeta.Target{{Method: http.MethodGet, URL: url, Header: http.Header{}}},
		Rate:    100, Lanes: newLane, Timeout: 20 * time.Second,
	}
}

func newClient(t testing.TB, config Config) *Client {
	t.Helper()
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.targets[0].close)
	return client
}

// sendOne bypasses the pacer, so that a busy machine cannot change the outcome.
func sendOne(client *Client) (got recording.Request) {
	client.targets[0].send(recording.Request{Lane: client.config.Lanes[0]}, func(r recording.Request) { got = r })
	return got
}

// runFor returns the requests in order of their numbers.
func runFor(t *testing.T, client *Client, limit time.Duration) []recording.Request {
	var requests log[recording.Request]
	client.Run(t.Context(), limit, requests.add)
	return slices.SortedFunc(slices.Values(requests.all()), func(a, b recording.Request) int { return cmp.Compare(a.Seq, b.Seq) })
}

type log[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *log[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *log[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// exceptSender leaves out the facts that every connection may give.
func exceptSender(add func(recording.Fact)) func(recording.Fact) {
	return func(fact recording.Fact) {
		if fact.Sender == nil {
			add(fact)
		}
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serveTCP returns the address of a server that closes each connection after handle.
func serveTCP(t testing.TB, handle func(*net.TCPConn)) string {
	listener := listen(t)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				handle(conn.(*net.TCPConn))
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

func serveHTTP(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func readRequest(conn net.Conn) bool {
	_, err := http.ReadRequest(bufio.NewReader(conn))
	return err == nil
}

func respondWith(text string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		if readRequest(conn) {
			_, _ = io.WriteString(conn, text)
		}
	}
}

// serveCounting calls saw with each request and its number on its connection, from 1.
func serveCounting(t *testing.T, saw func(r *http.Request, nth int)) string {
	return "http://" + serveTCP(t, func(conn *net.TCPConn) {
		for reader, nth := bufio.NewReader(conn), 1; ; nth++ {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			saw(request, nth)
			if _, err := io.WriteString(conn, okResponse); err != nil || request.Close {
				return
			}
		}
	})
}
