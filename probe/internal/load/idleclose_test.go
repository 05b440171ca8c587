package load

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"testing"
	"time"
)

// bufferedWrites collects writes so that they leave in one TCP segment, as on a busy server.
type bufferedWrites struct {
	net.Conn
	buffer *bytes.Buffer
}

func (c *bufferedWrites) Write(p []byte) (int, error) {
	if c.buffer != nil {
		return c.buffer.Write(p)
	}
	return c.Conn.Write(p)
}

// The server's close_notify comes with its answer, and it waits for the client's before it sends a FIN.
func TestCleanTLSCloseOfAnIdleConnectionIsNoDrop(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		address := serveTCP(t, func(tcp *net.TCPConn) {
			raw := &bufferedWrites{Conn: tcp}
			conn := tls.Server(raw, &tls.Config{Certificates: certified.TLS.Certificates, MinVersion: version, MaxVersion: version})
			if !readRequest(conn) {
				return
			}
			raw.buffer = &bytes.Buffer{}
			_, _ = io.WriteString(conn, okResponse)
			_ = conn.CloseWrite()
			_ = tcp.SetWriteDeadline(time.Time{})
			_, _ = raw.buffer.WriteTo(tcp)
			_, _ = io.Copy(io.Discard, tcp)
		})
		config := configFor("https://" + address)
		config.Lanes, config.Insecure, config.Rate = reuseLane, true, 1
		client := newClient(t, config)
		for i := range 40 {
			if got := sendOne(client); got.Error != "" {
				t.Fatalf("%s, request %d: got %+v, want no drop", tls.VersionName(version), i, got)
			}
		}
	}
}

func TestOpenTLSConnectionIsReused(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	config := configFor(server.URL)
	config.Lanes, config.Insecure, config.Rate, config.ExpectStatus = reuseLane, true, 1, []StatusRange{{404, 404}}
	client := newClient(t, config)
	for i := range 5 {
		if got := sendOne(client); got.Error != "" || got.Reused != (i > 0) {
			t.Fatalf("request %d: got %+v, want one connection for all", i, got)
		}
	}
}
