//go:build !unix

package load

import (
	"errors"
	"net"
	"os"
	"time"
)

// isQuiet reports whether nothing, not even a close, has arrived. These systems cannot peek, so it reads with a short deadline.
func (s *socket) isQuiet() bool {
	var one [1]byte
	_ = s.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := s.Read(one[:])
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// hasUnread cannot tell on these systems, so the connection's reader has to notice a close.
func hasUnread(*net.TCPConn) bool { return false }
