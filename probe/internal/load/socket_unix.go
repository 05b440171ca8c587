//go:build unix

package load

import (
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// holdSocket keeps a socket open past a failed dial, for which Go reports no source port.
// The function that it returns gives that address and lets the socket go.
func holdSocket(raw syscall.RawConn) func() netip.AddrPort {
	held := -1
	_ = raw.Control(func(fd uintptr) { held, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return func() netip.AddrPort {
		if held < 0 {
			return netip.AddrPort{}
		}
		defer func() { _ = unix.Close(held) }()
		switch address, _ := unix.Getsockname(held); address := address.(type) {
		case *unix.SockaddrInet4:
			return netip.AddrPortFrom(netip.AddrFrom4(address.Addr), uint16(address.Port))
		case *unix.SockaddrInet6:
			return netip.AddrPortFrom(netip.AddrFrom16(address.Addr), uint16(address.Port))
		}
		return netip.AddrPort{}
	}
}
