//go:build !linux

package load

import (
	"net"
	"net/netip"
	"syscall"
)

// socket reads and writes a TCP connection.
type socket struct{ *net.TCPConn }

func (w *socket) use(tcp *net.TCPConn) { w.TCPConn = tcp }

// dupSocket is needed only for conntrack, which only Linux has.
func dupSocket(syscall.RawConn) func() netip.AddrPort {
	return func() netip.AddrPort { return netip.AddrPort{} }
}
