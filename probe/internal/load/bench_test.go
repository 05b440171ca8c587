package load

import (
	"net"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// The server allocates nothing for a request, so the allocations are the client's.
func BenchmarkHTTPOnAReusedConnection(b *testing.B) {
	config := configFor("http://" + serveTCP(b, func(conn *net.TCPConn) {
		for request, response := make([]byte, 1<<10), []byte(okResponse); ; {
			if _, err := conn.Read(request); err != nil {
				return
			}
			_, _ = conn.Write(response)
		}
	}))
	config.Lanes, config.Rate = reuseLane, 1
	client := newClient(b, config)
	report := func(r recording.Request) {
		if r.Error != "" {
			b.Fatalf("got %+v", r)
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		client.targets[0].send(recording.Request{Seq: 1000, Lane: recording.ReuseLane}, report)
	}
}
