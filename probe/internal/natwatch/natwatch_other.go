//go:build !linux

package natwatch

import (
	"errors"
	"net/netip"
	"time"
)

// Watcher exists on Linux only.
type Watcher struct{}

func Start(netip.AddrPort) (*Watcher, error) { return nil, errors.ErrUnsupported }

func (*Watcher) Trace(_, _ netip.AddrPort, _ time.Time) (netip.Addr, bool) {
	return netip.Addr{}, false
}

func (*Watcher) Close() {}
