package load

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

// resolveEvery spares the DNS server, and still follows a record that changes during a rollout.
const resolveEvery = time.Second

// Lookup finds the addresses of a host.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

// LookupDNS is the usual Lookup.
func LookupDNS(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// origin is one host and port that load goes to.
type origin struct {
	host string
	port uint16
	tls  *tls.Config
	pool *pool

	mu        sync.Mutex
	addresses []netip.Addr
	resolved  time.Time
	turn      int
}

// pick takes the host's addresses in turn. Go's dialer would try the next one after a failure,
// which is a hidden retry.
func (o *origin) pick(lookup Lookup, deadline time.Time) (netip.AddrPort, error) {
	if address, err := netip.ParseAddr(o.host); err == nil {
		return netip.AddrPortFrom(address, o.port), nil
	}
	o.mu.Lock()
	stale := time.Since(o.resolved) > resolveEvery
	o.mu.Unlock()
	if stale {
		if err := o.resolve(lookup, deadline); err != nil {
			return netip.AddrPort{}, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.turn++
	return netip.AddrPortFrom(o.addresses[o.turn%len(o.addresses)], o.port), nil
}

func (o *origin) resolve(lookup Lookup, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	found, err := lookup(ctx, o.host)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return &net.DNSError{Err: "no address", Name: o.host, IsNotFound: true}
	}
	addresses := make([]netip.Addr, len(found))
	for i, address := range found {
		addresses[i] = address.Unmap()
	}
	// Many machines resolve IPv6 addresses that they cannot reach.
	if slices.ContainsFunc(addresses, netip.Addr.Is4) {
		addresses = slices.DeleteFunc(addresses, netip.Addr.Is6)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.addresses, o.resolved = addresses, time.Now()
	return nil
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
