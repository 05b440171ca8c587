//go:build unix && !linux

package load

import (
	"errors"

	"golang.org/x/sys/unix"
)

// isQuiet reports whether nothing, not even a close, has arrived.
func (w *wire) isQuiet() bool {
	raw, err := w.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, peekErr = unix.Recvfrom(int(fd), one[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
	})
	return err == nil && errors.Is(peekErr, unix.EAGAIN)
}
