package load

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// origin is one host and port that load goes to.
type origin struct {
	host  string
	port  uint16
	tls   *tls.Config
	pool  *pool
	cache addressCache
}

// connect makes c's TCP connection. With trace, c.local is set even when it fails.
func (c *conn) connect(deadline time.Time, trace bool) error {
	dialer := net.Dialer{Deadline: deadline, KeepAlive: -1}
	release := func() netip.AddrPort { return netip.AddrPort{} }
	if trace {
		dialer.Control = func(_, _ string, raw syscall.RawConn) error {
			release() // Go dials again after connecting to itself
			release = holdSocket(raw)
			return nil
		}
	}
	var err error
	c.tcp, err = dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, c.remote)
	c.local = release()
	return err
}
