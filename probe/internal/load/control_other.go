//go:build !linux

package load

import "syscall"

// sharePort does nothing here, so a check whose port is taken is skipped.
func sharePort(string, string, syscall.RawConn) error { return nil }
