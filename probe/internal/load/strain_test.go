package load

import (
	"context"
	"errors"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestHungTargetGetsNoMoreThanTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 5
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var arrived, good, refused atomic.Int64
	client := newClient(t, configFor(serveHTTP(t, func(http.ResponseWriter, *http.Request) {
		arrived.Add(1)
		<-ctx.Done()
	})))
	client.inFlightLimit = limit
	client.Run(ctx, 15*time.Second, func(r recording.Request) {
		switch {
		case r.Dropped():
			t.Errorf("got the drop %+v, want none", r)
		case r.Error == "":
			good.Add(1)
		case r.Error == tooManyInFlight && refused.Add(1) == limit:
			stop()
		}
	})
	if arrived.Load() != limit || good.Load() != limit || refused.Load() == 0 {
		t.Errorf("got %d arrived, %d good and %d too many, want %d, as many, and some", arrived.Load(), good.Load(), refused.Load(), limit)
	}
}

// This test takes the process down to one core, so it runs alone.
func TestOverloadedProberReportsNoTimeOut(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	config := configFor(server.URL)
	// No core makes this many handshakes.
	config.Rate, config.Timeout, config.Insecure = 50_000, 100*time.Millisecond, true
	requests := runFor(t, newClient(t, config), 200*time.Millisecond)
	failures := map[string]int{}
	for _, r := range requests {
		if r.Error != "" {
			failures[r.Error]++
		}
	}
	if len(failures) != 1 || failures[recording.ProberStalled] == 0 || len(requests) != 10_000 {
		t.Errorf("got %v of %d requests, want only %s of 10000", failures, len(requests), recording.ProberStalled)
	}
}

func TestAnswerThatNeverEndsTimesOut(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ scheme, start, again string }{
		"dripped headers": {"http", "HTTP/1.1 200 OK\r\nA: ", "a"},
		"dripped body":    {"http", "HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n", "a"},
		"endless body":    {"http", "HTTP/1.1 200 OK\r\n\r\n", strings.Repeat("a", 10_000)},
		"endless chunks":  {"http", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "1\r\na\r\n"},
		"endless stderr":  {"fastcgi", cgiRecord(6, "\r\n"), cgiRecord(7, "warning")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := configFor(test.scheme + "://" + serveTCP(t, func(conn *net.TCPConn) {
				_, _ = conn.Read(make([]byte, 1))
				for _, err := io.WriteString(conn, test.start); err == nil; _, err = io.WriteString(conn, test.again) {
					time.Sleep(5 * time.Millisecond)
				}
			}))
			// A busy machine may need longer to bring the first byte.
			var got recording.Request
			for config.Timeout = 200 * time.Millisecond; got.Stage < recording.Reading && config.Timeout < time.Minute; config.Timeout *= 4 {
				got = sendOne(newClient(t, config))
			}
			if got.Error != recording.Timeout || got.Stage != recording.Reading {
				t.Errorf("got %+v, want a time-out while reading", got)
			}
		})
	}
}

// flood repeats its text, and times out after a number of bytes.
type flood struct {
	text     string
	at, left int
}

func (f *flood) Read(p []byte) (int, error) {
	if f.left <= 0 {
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, f.text[f.at:])
	f.at, f.left = (f.at+n)%len(f.text), f.left-n
	return n, nil
}

// This test counts the whole process's allocations, so it runs alone.
func TestFloodIsReadInConstantMemory(t *testing.T) {
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "Transfer-Encoding: chunked\r\n\r\n"
	filler := strings.Repeat("a", 60_000)
	for name, test := range map[string]struct {
		fastCGI      bool
		start, again string
		want         error
	}{
		"status line":     {false, ok[:13], filler, errHeadersTooLong},
		"one header":      {false, ok + "A: ", filler, errHeadersTooLong},
		"headers":         {false, ok, "A: b\r\n", errHeadersTooLong},
		"folded header":   {false, ok + "A: b\r\n", " b\r\n", errHeadersTooLong},
		"trailers":        {false, ok + chunked + "0\r\n", "A: b\r\n", errHeadersTooLong},
		"body":            {false, ok + "\r\n", filler, os.ErrDeadlineExceeded},
		"chunks":          {false, ok + chunked, "ea60\r\n" + filler + "\r\n", os.ErrDeadlineExceeded},
		"FastCGI headers": {true, "", cgiRecord(6, "A: "+filler+"\r\n"), errHeadersTooLong},
		"FastCGI body":    {true, cgiRecord(6, "\r\n"), cgiRecord(6, filler), os.ErrDeadlineExceeded},
		"FastCGI stderr":  {true, cgiRecord(6, "\r\n"), cgiRecord(7, filler), os.ErrDeadlineExceeded},
	} {
		c := connReading(io.MultiReader(strings.NewReader(test.start), &flood{text: test.again, left: 4 * maxHeaderBytes}), 4096)
		body := &bodySearch{want: []byte("missing")}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if test.fastCGI {
			_, _ = readFastCGI(c, "", body)
		} else {
			_, _ = readHTTP(c, false, "", body)
		}
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(c.readErr, test.want) || used > maxHeaderBytes/2 {
			t.Errorf("%s: got %v after allocating %d bytes, want %v and far fewer than were read", name, c.readErr, used, test.want)
		}
	}
}
