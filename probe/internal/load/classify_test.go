package load

import (
	"context"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestEachFailureHasItsClass(t *testing.T) {
	t.Parallel()
	const cutBody = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok"
	resetAfter := func(text string) func(*net.TCPConn) {
		return func(conn *net.TCPConn) {
			respondWith(text)(conn)
			_ = conn.SetLinger(0)
		}
	}
	repeat := func(start, again string) func(*net.TCPConn) {
		return func(conn *net.TCPConn) {
			respondWith(start)(conn)
			_, _ = io.WriteString(conn, strings.Repeat(again, 2*maxHeaderBytes/len(again)))
		}
	}
	tests := map[string]struct {
		serve  func(*net.TCPConn)
		adjust func(*Config)
		want   string
		stage  recording.Stage
	}{
		"good":              {respondWith(okResponse), nil, "", recording.Answered},
		"body ends at EOF":  {respondWith("HTTP/1.0 200 OK\r\n\r\nok"), nil, "", recording.Answered},
		"1xx first":         {respondWith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + okResponse), nil, "", recording.Answered},
		"HEAD":              {respondWith("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"), func(c *Config) { c.Targets[0].Method = "HEAD" }, "", recording.Answered},
		"eof":               {respondWith(""), nil, "eof", recording.Waiting},
		"reset":             {resetAfter(""), nil, "reset", recording.Waiting},
		"cut status":        {respondWith("HTTP/1.1 2"), nil, "truncated", recording.Reading},
		"cut headers":       {respondWith("HTTP/1.1 200 OK\r\nContent-Le"), nil, "truncated", recording.Reading},
		"cut body":          {respondWith(cutBody), nil, "truncated", recording.Reading},
		"cut chunks":        {respondWith("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n"), nil, "truncated", recording.Reading},
		"reset in body":     {resetAfter(cutBody), nil, "truncated", recording.Reading},
		"502":               {respondWith("HTTP/1.1 502 Bad Gateway\r\n\r\n"), nil, "http-502", recording.Answered},
		"expected 404":      {respondWith("HTTP/1.1 404 No\r\n\r\n"), func(c *Config) { c.ExpectStatus = []StatusRange{{400, 499}} }, "", recording.Answered},
		"unexpected 200":    {respondWith(okResponse), func(c *Config) { c.ExpectStatus = []StatusRange{{204, 204}} }, "http-200", recording.Answered},
		"body lacks text":   {respondWith(okResponse), func(c *Config) { c.ExpectBody = "fine" }, "assertion", recording.Answered},
		"body has text":     {respondWith(okResponse), func(c *Config) { c.ExpectBody = "ok" }, "", recording.Answered},
		"not HTTP":          {respondWith("SECRET-2.0 hello\r\n"), nil, "malformed", recording.Reading},
		"bad header":        {respondWith("HTTP/1.1 200 OK\r\nSECRET\r\n\r\n"), nil, "malformed", recording.Reading},
		"endless headers":   {repeat("HTTP/1.1 200 OK\r\n", "A: "+strings.Repeat("b", 999)+"\r\n"), nil, "malformed", recording.Reading},
		"endless 1xx":       {repeat("", "HTTP/1.1 102 "+strings.Repeat("b", 999)+"\r\n\r\n"), nil, "malformed", recording.Reading},
		"TLS to plain port": {func(c *net.TCPConn) { _, _ = io.WriteString(c, okResponse); _, _ = io.Copy(io.Discard, c) }, func(c *Config) { c.Targets[0].URL = "https" + c.Targets[0].URL[4:] }, "tls", recording.Waiting},
		"timeout":           {func(c *net.TCPConn) { _, _ = io.Copy(io.Discard, c) }, func(c *Config) { c.Timeout = time.Second }, "timeout", recording.Waiting},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := configFor("http://" + serveTCP(t, test.serve))
			if test.adjust != nil {
				test.adjust(&config)
			}
			got := sendOne(newClient(t, config))
			if got.Error != test.want || got.Stage != test.stage || got.Unsent {
				t.Errorf("got %+v, want error %q at stage %d", got, test.want, test.stage)
			}
			if strings.Contains(got.Detail, "SECRET") || strings.Contains(got.Detail, "127.0.0.1") {
				t.Errorf("the detail %q quotes the answer or an address", got.Detail)
			}
		})
	}
}

func TestRefused(t *testing.T) {
	t.Parallel()
	// A connected client socket occupies a port on which nothing listens.
	holder, err := net.Dial("tcp", listen(t).Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	got := sendOne(newClient(t, configFor("http://"+holder.LocalAddr().String())))
	if got.Error != recording.Refused || got.Stage != recording.Connecting || !got.Dropped() {
		t.Errorf("got %+v, want a refused drop", got)
	}
}

func TestLookupFailures(t *testing.T) {
	t.Parallel()
	for detail, failure := range map[string]error{
		"lookup web.test: no address":         nil,
		"lookup web.test: no such host":       &net.DNSError{Name: "web.test", Err: "no such host"},
		"lookup web.test: connection refused": &net.DNSError{Name: "web.test", Err: "read udp 127.0.0.1:4->127.0.0.1:53: read: connection refused"},
	} {
		client := newClient(t, configFor("http://web.test/"))
		client.Lookup = func(context.Context, string) ([]netip.Addr, error) { return nil, failure }
		if got := sendOne(client); got.Error != recording.DNS || got.Detail != detail {
			t.Errorf("got %q (%q), want dns (%q)", got.Error, got.Detail, detail)
		}
	}
}

func TestBodyTextIsFoundAcrossReads(t *testing.T) {
	t.Parallel()
	const body = "..all is well.."
	for cut := range len(body) {
		search := bodySearch{want: []byte("all is well")}
		_, _ = search.Write([]byte(body[:cut]))
		_, _ = search.Write([]byte(body[cut:]))
		if !search.found || search.size != uint64(len(body)) {
			t.Errorf("split at %d: got %+v, want the text found in %d bytes", cut, search, len(body))
		}
	}
}
