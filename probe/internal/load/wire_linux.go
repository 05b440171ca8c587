package load

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// wire reads and writes a TCP connection for one goroutine at a time, with net's waiting and deadlines.
//
// Its system calls never block, and so it does not announce them to the scheduler as net does.
// That would wake the runtime's monitor thread, which on one core costs more than parsing the answer.
type wire struct {
	raw syscall.RawConn
	// attempt and peek are kept, as making them for each call would allocate.
	attempt func(fd uintptr) bool
	peek    func(fd uintptr)

	// The rest is about the current call.
	trap, flags uintptr
	data        []byte
	done        int
	errno       syscall.Errno
	one         [1]byte
}

func (w *wire) use(tcp *net.TCPConn) {
	w.raw, _ = tcp.SyscallConn() // only a nil connection has none
	if w.attempt == nil {
		w.attempt, w.peek = w.call, func(fd uintptr) { w.call(fd) }
	}
}

// call reports false if it is to be made again when the socket is ready.
func (w *wire) call(fd uintptr) bool {
	for {
		done, _, errno := unix.RawSyscall6(w.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(w.data))), uintptr(len(w.data)),
			w.flags|unix.MSG_DONTWAIT, 0, 0)
		if w.done, w.errno = int(done), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

func (w *wire) Read(p []byte) (int, error) {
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

func (w *wire) Write(p []byte) (n int, err error) {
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
func (w *wire) isQuiet() bool {
	w.trap, w.flags, w.data = unix.SYS_RECVFROM, unix.MSG_PEEK, w.one[:]
	return w.raw.Control(w.peek) == nil && w.errno == unix.EAGAIN
}
