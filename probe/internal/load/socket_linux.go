package load

import (
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket reads and writes a TCP connection for one goroutine at a time, with net's polling and deadlines.
//
// Its system calls never block, so it makes them raw. net's calls notify the scheduler, which wakes
// the runtime's monitor thread, and on one core that costs more than parsing the response.
type socket struct {
	raw syscall.RawConn
	// attempt and peek are stored, as a new closure for each call would allocate.
	attempt func(fd uintptr) bool
	peek    func(fd uintptr)

	// The remaining fields describe the current call.
	trap, flags uintptr
	data        []byte
	done        int
	errno       syscall.Errno
	one         [1]byte
}

func (w *socket) use(tcp *net.TCPConn) {
	w.raw, _ = tcp.SyscallConn() // only a nil connection has none
	if w.attempt == nil {
		w.attempt, w.peek = w.call, func(fd uintptr) { w.call(fd) }
	}
}

// call reports false if it is to be made again when the socket is ready.
func (w *socket) call(fd uintptr) bool {
	for {
		done, _, errno := unix.RawSyscall6(w.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(w.data))), uintptr(len(w.data)),
			w.flags|unix.MSG_DONTWAIT, 0, 0)
		if w.done, w.errno = int(done), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

func (w *socket) Read(p []byte) (int, error) {
	w.trap, w.flags, w.data = unix.SYS_RECVFROM, 0, p
	switch err := w.raw.Read(w.attempt); {
	case err != nil:
		return 0, err
	case w.errno != 0:
		return 0, os.NewSyscallError("read", w.errno)
	case w.done == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return w.done, nil
}

func (w *socket) Write(p []byte) (n int, err error) {
	for ; n < len(p); n += w.done {
		w.trap, w.flags, w.data = unix.SYS_SENDTO, unix.MSG_NOSIGNAL, p[n:]
		if err := w.raw.Write(w.attempt); err != nil {
			return n, err
		}
		if w.errno != 0 {
			return n, os.NewSyscallError("write", w.errno)
		}
	}
	return n, nil
}

// isQuiet reports whether nothing, not even a close, has arrived.
func (w *socket) isQuiet() bool {
	w.trap, w.flags, w.data = unix.SYS_RECVFROM, unix.MSG_PEEK, w.one[:]
	return w.raw.Control(w.peek) == nil && w.errno == unix.EAGAIN
}

// dupSocket duplicates a socket, because Go does not report the source port of a failed dial.
// The function that it returns gives the source address and closes the duplicate.
func dupSocket(raw syscall.RawConn) func() netip.AddrPort {
	duplicate := -1
	_ = raw.Control(func(fd uintptr) { duplicate, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return func() netip.AddrPort {
		if duplicate < 0 {
			return netip.AddrPort{}
		}
		defer func() { _ = unix.Close(duplicate) }()
		switch address, _ := unix.Getsockname(duplicate); address := address.(type) {
		case *unix.SockaddrInet4:
			return netip.AddrPortFrom(netip.AddrFrom4(address.Addr), uint16(address.Port))
		case *unix.SockaddrInet6:
			return netip.AddrPortFrom(netip.AddrFrom16(address.Addr), uint16(address.Port))
		}
		return netip.AddrPort{}
	}
}
