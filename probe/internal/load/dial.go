package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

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
	return cn, cn.connect(deadline, c.Tracer != nil)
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
