//go:build !linux

package natwatch

import (
	"errors"
	"net/netip"
	"time"
)

// Watcher exists on Linux only.
type Watcher struct{}

// Start fails: there is no conntrack here.
func Start(netip.AddrPort) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Trace finds no pod.
func (*Watcher) Trace(_, _ netip.AddrPort, _ time.Time) (netip.Addr, bool) {
	return netip.Addr{}, false
}

// Close does nothing.
func (*Watcher) Close() {}
