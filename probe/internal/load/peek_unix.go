//go:build unix

package load

import (
	"net"

	"golang.org/x/sys/unix"
)

// hasUnread reports whether data or a close waits on c. It does not disturb a reader.
func hasUnread(c *net.TCPConn) bool {
	raw, err := c.SyscallConn()
	if err != nil {
		return true
	}
	var waiting int
	err = raw.Control(func(fd uintptr) { waiting, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) })
	return err != nil || waiting > 0
}
