package load

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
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

// origin is one scheme, host and port that load goes to.
type origin struct {
	host  string
	port  uint16
	tls   *tls.Config
	cache addressCache
	// pool has the connections that the origin's targets share. Its type depends on the protocol.
	pool any
}

func (c *Client) newOrigin(address *url.URL, t vegeta.Target) (*origin, error) {
	host, port := address.Hostname(), PortOf(address)
	serverName := cmp.Or((&url.URL{Host: t.Header.Get("Host")}).Hostname(), host)
	var err error
	if c.config.Address != "" {
		if host, port, err = net.SplitHostPort(c.config.Address); err != nil {
			return nil, err
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return nil, fmt.Errorf("%q is not a port: use 1 to 65535", port)
	}
	o := &origin{host: host, port: uint16(number)}
	if UsesTLS(address.Scheme) {
		o.tls, err = c.config.tlsConfig(serverName)
	}
	return o, err
}

// sharedPool returns the origin's pool, which the first caller creates.
func sharedPool[P any](o *origin, create func() P) P {
	if o.pool == nil {
		o.pool = create()
	}
	return o.pool.(P)
}

// dial returns a conn even when it fails, as its addresses may identify the pod.
func (c *Client) dial(o *origin, now, deadline time.Time) (cn *conn, err error) {
	cn = &conn{opened: now}
	if cn.remote, err = c.pick(o, deadline); err != nil {
		return cn, err
	}
	began := time.Now()
	if err = cn.connect(deadline, c.Tracer != nil || c.dials.wantsTrace()); err == nil {
		c.noteHandshake(cn.tcp, began)
	} else {
		c.dials.tracesLeft.Store(tracesAfterFailure)
	}
	return cn, err
}

// connect makes c's TCP connection. With trace, c.local is set even when it fails.
func (c *conn) connect(deadline time.Time, trace bool) error {
	dialer := net.Dialer{Deadline: deadline, KeepAlive: -1}
	release := func() netip.AddrPort { return netip.AddrPort{} }
	if trace {
		dialer.Control = func(_, _ string, raw syscall.RawConn) error {
			release() // Go dials again after connecting to itself
			release = dupSocket(raw)
			return nil
		}
	}
	var err error
	c.tcp, err = dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, c.remote)
	c.local = release()
	return err
}
