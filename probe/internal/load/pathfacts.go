package load

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// dialStats is what the load's own connections have shown of the path.
type dialStats struct {
	connected atomic.Uint64
	// roundTrip is the last that was reported, in nanoseconds.
	roundTrip atomic.Int64
	// tracesLeft counts the coming dials whose source port is to be known even if they fail.
	tracesLeft atomic.Int64
}

const (
	// The first sampleEvery handshakes are timed, and then one in sampleEvery, as each takes a system call.
	sampleEvery = 16
	// Learning a failed dial's port takes three system calls before it is known to fail. Failures come in runs,
	// so only the dials after one pay for that.
	tracesAfterFailure = 256
)

func (d *dialStats) wantsTrace() bool { return d.tracesLeft.Load() > 0 && d.tracesLeft.Add(-1) >= 0 }

// noteHandshake reports the sender's address once, and the round trip whenever it has fallen by a tenth.
// began is after the DNS lookup.
func (c *Client) noteHandshake(tcp *net.TCPConn, began time.Time) {
	nth := c.dials.connected.Add(1)
	if nth > sampleEvery && nth%sampleEvery != 0 {
		return
	}
	// The kernel's own figure leaves out the time that this goroutine waited to run.
	took := max(time.Since(began), time.Microsecond)
	if measured := kernelRoundTrip(tcp); measured > 0 {
		took = min(took, measured)
	}
	var found recording.Sender
	if local, is := tcp.LocalAddr().(*net.TCPAddr); is && nth == 1 {
		found.Address = local.IP.String()
	}
	for last := c.dials.roundTrip.Load(); last == 0 || int64(took) <= last-last/10; last = c.dials.roundTrip.Load() {
		if c.dials.roundTrip.CompareAndSwap(last, int64(took)) {
			found.RoundTrip = took
			break
		}
	}
	c.describeSender(found)
}

// noteGood keeps the first good response of the load, and reports its Server header.
func (c *Client) noteGood(got *authorship) {
	if c.firstGood.Load() == nil && c.firstGood.CompareAndSwap(nil, new(*got)) {
		c.describeSender(recording.Sender{Server: got.serverName()})
	}
}

func (c *Client) describeSender(found recording.Sender) {
	if c.Facts != nil && found != (recording.Sender{}) {
		found.Index = c.config.Shard
		c.Facts(recording.Fact{At: time.Since(c.Epoch), Sender: new(found)})
	}
}

// sourcePort is 0 if it is not known.
func (c *conn) sourcePort() int {
	if c.tcp != nil {
		if local, is := c.tcp.LocalAddr().(*net.TCPAddr); is {
			return local.Port
		}
	}
	return int(c.local.Port())
}
