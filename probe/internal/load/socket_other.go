//go:build !linux

package load

import (
	"net"
	"net/netip"
	"syscall"
)

type socket struct{ *net.TCPConn }

func (s *socket) use(tcp *net.TCPConn) { s.TCPConn = tcp }

// dupSocket is needed only for conntrack, which only Linux has.
func dupSocket(syscall.RawConn) func() netip.AddrPort {
	return func() netip.AddrPort { return netip.AddrPort{} }
}
