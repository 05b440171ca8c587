//go:build !unix

package load

import "net"

// hasUnread leaves it to the connection's reader to notice a close.
func hasUnread(*net.TCPConn) bool { return false }
