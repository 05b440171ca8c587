package load

import (
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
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

func (s *socket) use(tcp *net.TCPConn) {
	s.raw, _ = tcp.SyscallConn() // only a nil connection has none
	if s.attempt == nil {
		s.attempt, s.peek = s.call, func(fd uintptr) { s.call(fd) }
	}
}

// call reports false if it is to be made again when the socket is ready.
func (s *socket) call(fd uintptr) bool {
	for {
		done, _, errno := unix.RawSyscall6(s.trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(s.data))), uintptr(len(s.data)),
			s.flags|unix.MSG_DONTWAIT, 0, 0)
		if s.done, s.errno = int(done), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.trap, s.flags, s.data = unix.SYS_RECVFROM, 0, p
	switch err := s.raw.Read(s.attempt); {
	case err != nil:
		return 0, err
	case s.errno != 0:
		return 0, os.NewSyscallError("read", s.errno)
	case s.done == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return s.done, nil
}

func (s *socket) Write(p []byte) (n int, err error) {
	for ; n < len(p); n += s.done {
		s.trap, s.flags, s.data = unix.SYS_SENDTO, unix.MSG_NOSIGNAL, p[n:]
		if err := s.raw.Write(s.attempt); err != nil {
			return n, err
		}
		if s.errno != 0 {
			return n, os.NewSyscallError("write", s.errno)
		}
	}
	return n, nil
}

// isQuiet reports whether nothing, not even a close, has arrived.
func (s *socket) isQuiet() bool {
	s.trap, s.flags, s.data = unix.SYS_RECVFROM, unix.MSG_PEEK, s.one[:]
	return s.raw.Control(s.peek) == nil && s.errno == unix.EAGAIN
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

// kernelRoundTrip is the kernel's estimate, which on a new connection is the time that its handshake took. It is 0 if there is none.
func kernelRoundTrip(tcp *net.TCPConn) (took time.Duration) {
	raw, _ := tcp.SyscallConn() // only a nil connection has none
	_ = raw.Control(func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			took = time.Duration(info.Rtt) * time.Microsecond
		}
	})
	return took
}
