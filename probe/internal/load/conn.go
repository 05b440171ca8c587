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
	bufferPool        = sync.Pool{New: func() any { return &buffers{reader: headerReader{Reader: bufio.NewReader(nil)}} }}
)

// buffers are recycled from closed connections, to avoid allocating for each new one.
type buffers struct {
	reader  headerReader
	cgi     *cgiReader
	scratch []byte
	body    bodySearch
	socket  socket
}

// conn is one connection, used by one request at a time.
type conn struct {
	tcp *net.TCPConn
	// stream is socket, or TLS over tcp.
	stream io.ReadWriter
	*buffers

	local, remote netip.AddrPort
	opened        time.Time
	requests      int
	// persistent marks a connection that the pool keeps until the server closes it.
	persistent bool
	pod, peer  string

	// The remaining fields describe the current request.
	limit             int64
	received          int64
	writeErr, readErr error
}

// handshake readies a new connection for requests.
func (c *conn) handshake(config *tls.Config) error {
	c.buffers = bufferPool.Get().(*buffers)
	c.reader.Reset(c)
	c.socket.use(c.tcp)
	if config == nil {
		c.stream = &c.socket
		return nil
	}
	secured := tls.Client(c.tcp, config)
	c.stream = secured
	return secured.Handshake()
}

// send stores a write error instead of returning it, as a server may respond before it has read the whole request.
func (c *conn) send(head, rest []byte) {
	const oneWrite = 16 << 10
	c.received, c.readErr = 0, nil
	if len(rest) <= oneWrite {
		head, rest = append(head, rest...), nil
	}
	c.scratch = head
	if _, c.writeErr = c.stream.Write(head); c.writeErr == nil && len(rest) > 0 {
		_, c.writeErr = c.stream.Write(rest)
	}
}

// Read remembers the transport's own error, which parsers tend to replace with theirs.
func (c *conn) Read(p []byte) (int, error) {
	if c.received >= c.limit {
		c.readErr = errHeadersTooLong
		return 0, c.readErr
	}
	n, err := c.stream.Read(p)
	c.received += int64(n)
	if err != nil {
		c.readErr = err
	}
	return n, err
}

// connError picks the error that ended a connection. The kernel reports a reset only once, so if a write got it, the read sees EOF.
func connError(readErr, writeErr error) error {
	if errors.Is(readErr, io.EOF) && writeErr != nil {
		return writeErr
	}
	return readErr
}

// usable reports whether nothing has arrived on an idle connection. A request on one that
// the server has already closed would be a false drop.
func (c *conn) usable() bool {
	return c.readErr == nil && c.reader.Buffered() == 0 && c.socket.isQuiet() && !c.hasBufferedTLSRecord()
}

// hasBufferedTLSRecord detects a close_notify that crypto/tls read along with the last response.
// TLS 1.3 encrypts it like any other record, so only a read shows it.
func (c *conn) hasBufferedTLSRecord() bool {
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
	_, err := io.CopyN(io.Discard, &c.socket, 4<<10)
	c.close(!errors.Is(err, io.EOF))
}

// close with abort sends a reset, which leaves no socket in TIME_WAIT.
func (c *conn) close(abort bool) {
	if abort {
		_ = c.tcp.SetLinger(0)
	}
	_ = c.tcp.Close()
	if c.buffers != nil {
		c.reader.Reset(nil)
		bufferPool.Put(c.buffers)
		c.buffers = nil
	}
}
