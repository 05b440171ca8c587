//go:build !unix

package load

import (
	"errors"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// isQuiet reports whether nothing, not even a close, has arrived.
// There is no peek without waiting here, so it waits briefly.
func (w *wire) isQuiet() bool {
	var one [1]byte
	_ = w.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := w.Read(one[:])
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// holdSocket serves conntrack, which only Linux has.
func holdSocket(syscall.RawConn) func() netip.AddrPort {
	return func() netip.AddrPort { return netip.AddrPort{} }
}
