//go:build unix && !linux

package load

// isQuiet reports whether nothing, not even a close, has arrived.
func (s *socket) isQuiet() bool { return !hasUnread(s.TCPConn) }
