//go:build !unix

package load

import (
	"errors"
	"net"
	"os"
	"time"
)

// isQuiet reports whether nothing, not even a close, has arrived.
// There is no peek without waiting here, so it waits briefly.
func (w *socket) isQuiet() bool {
	var one [1]byte
	_ = w.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := w.Read(one[:])
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// hasUnread leaves it to the connection's reader to notice a close.
func hasUnread(*net.TCPConn) bool { return false }
