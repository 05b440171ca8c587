package load

import "syscall"

// sharePort lets a socket bind a port that an earlier connection, to another address, still holds in TIME_WAIT.
func sharePort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) })
}
