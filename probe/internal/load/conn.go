package load

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	noLimit = math.MaxInt64
	// closeWait is how long the server is given to close first.
	closeWait = 100 * time.Millisecond
)

var (
	errHeadersTooLong = errors.New("the headers are over 1 MiB")
	spareBuffers      = sync.Pool{New: func() any { return &buffers{reader: fieldReader{Reader: bufio.NewReader(nil)}} }}
)

// buffers pass from a closed connection to a new one.
type buffers struct {
	reader  fieldReader
	cgi     *cgiReader
	scratch []byte
	body    bodySearch
	wire    wire
}

// conn is one connection, used by one request at a time.
type conn struct {
	tcp *net.TCPConn
	// stream is wire, or TLS over tcp.
	stream io.ReadWriter
	*buffers

	local, remote netip.AddrPort
	opened        time.Time
	requests      int
	// held marks a connection that the pool keeps for as long as the server does.
	held      bool
	pod, peer string

	// The rest is about the current request.
	limit             int64
	received          int64
	sendErr, fetchErr error
}

// handshake readies a new connection for requests.
func (c *conn) handshake(config *tls.Config) error {
	c.buffers = spareBuffers.Get().(*buffers)
	c.reader.Reset(c)
	c.wire.use(c.tcp)
	if config == nil {
		c.stream = &c.wire
		return nil
	}
	secured := tls.Client(c.tcp, config)
	c.stream = secured
	return secured.Handshake()
}

// send keeps a write error for later: a server may answer before it has read the whole request.
func (c *conn) send(head, rest []byte) {
	const oneWrite = 16 << 10
	c.received, c.fetchErr = 0, nil
	if len(rest) <= oneWrite {
		head, rest = append(head, rest...), nil
	}
	c.scratch = head
	if _, c.sendErr = c.stream.Write(head); c.sendErr == nil && len(rest) > 0 {
		_, c.sendErr = c.stream.Write(rest)
	}
}

// Read remembers the transport's own error, which parsers tend to replace with theirs.
func (c *conn) Read(p []byte) (int, error) {
	if c.received >= c.limit {
		c.fetchErr = errHeadersTooLong
		return 0, c.fetchErr
	}
	n, err := c.stream.Read(p)
	c.received += int64(n)
	if err != nil {
		c.fetchErr = err
	}
	return n, err
}

// usable reports whether the server has left an idle connection alone. Sending on one that it
// has already closed would invent a drop.
func (c *conn) usable() bool {
	return c.fetchErr == nil && c.reader.Buffered() == 0 && c.wire.isQuiet() && !c.holdsTLSRecord()
}

// holdsTLSRecord finds a close that TLS took from the socket along with the last answer. In TLS 1.3
// a close is encrypted like any other record, so only a read shows it.
func (c *conn) holdsTLSRecord() bool {
	secured, isTLS := c.stream.(*tls.Conn)
	if !isTLS {
		return false
	}
	// With a deadline in the past, the read gets what TLS has buffered and does not wait for more.
	_ = secured.SetReadDeadline(time.Unix(1, 0))
	_, err := secured.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// finish lets the server close first, so that TIME_WAIT does not use up this machine's ports.
func (c *conn) finish() {
	_ = c.tcp.SetDeadline(time.Now().Add(closeWait))
	if _, err := io.CopyN(io.Discard, &c.wire, 4<<10); !errors.Is(err, io.EOF) {
		c.abort()
		return
	}
	c.close()
}

// abort closes with a reset, which leaves nothing behind.
func (c *conn) abort() {
	_ = c.tcp.SetLinger(0)
	c.close()
}

func (c *conn) close() {
	_ = c.tcp.Close()
	if c.buffers != nil {
		c.reader.Reset(nil)
		spareBuffers.Put(c.buffers)
		c.buffers = nil
	}
}
