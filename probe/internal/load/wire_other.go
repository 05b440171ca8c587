//go:build !linux

package load

import "net"

// wire reads and writes a TCP connection.
type wire struct{ *net.TCPConn }

func (w *wire) use(tcp *net.TCPConn) { w.TCPConn = tcp }
