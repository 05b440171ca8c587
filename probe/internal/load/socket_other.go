//go:build !linux

package load

import (
	"net"
	"net/netip"
	"syscall"
	"time"
)

type socket struct{ *net.TCPConn }

func (s *socket) use(tcp *net.TCPConn) { s.TCPConn = tcp }

// dupSocket finds no address here, so a failed dial has no source port.
func dupSocket(syscall.RawConn) func() netip.AddrPort {
	return func() netip.AddrPort { return netip.AddrPort{} }
}

func kernelRoundTrip(*net.TCPConn) time.Duration { return 0 }
