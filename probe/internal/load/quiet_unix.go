//go:build unix && !linux

package load

// isQuiet reports whether nothing, not even a close, has arrived.
func (w *socket) isQuiet() bool { return !hasUnread(w.TCPConn) }
