package load

import (
	"errors"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/rollprobe/rollprobe/probe/internal/fastcgi"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Why the prober could not send a request. These are never drops.
const (
	outOfPorts       = "out-of-ports"
	outOfDescriptors = "out-of-descriptors"
	outOfMemory      = "out-of-memory"
	tooManyInFlight  = "too-many-in-flight"
	proberStalled    = recording.ProberStalled
)

// The bare numbers are Winsock's.
var (
	ownFaults = map[syscall.Errno]string{
		syscall.EADDRNOTAVAIL: outOfPorts, syscall.EADDRINUSE: outOfPorts, 10048: outOfPorts,
		syscall.EMFILE: outOfDescriptors, syscall.ENFILE: outOfDescriptors, 10024: outOfDescriptors,
		syscall.ENOBUFS: outOfMemory, syscall.ENOMEM: outOfMemory, 10055: outOfMemory,
	}
	networkErrors = map[syscall.Errno]string{
		syscall.ECONNREFUSED: recording.Refused, 10061: recording.Refused,
		syscall.ECONNRESET: recording.Reset, syscall.EPIPE: recording.Reset, syscall.ECONNABORTED: recording.Reset,
		10053: recording.Reset, 10054: recording.Reset,
		syscall.ETIMEDOUT: recording.Timeout, 10060: recording.Timeout,
	}
)

// fail records err as the fate of r, which got as far as r.Stage.
func fail(r *recording.Request, err error) {
	var errno syscall.Errno
	var dns *net.DNSError
	var network net.Error
	var operation *net.OpError
	errors.As(err, &errno)
	r.Detail = detail(err)

	switch {
	case ownFaults[errno] != "":
		r.Error, r.Unsent = ownFaults[errno], true
	case errors.As(err, &dns) && strings.Contains(dns.Err, syscall.EMFILE.Error()):
		r.Error, r.Unsent = outOfDescriptors, true
	case dns != nil:
		r.Error = recording.DNS
	case networkErrors[errno] != "":
		r.Error = networkErrors[errno]
	case errors.As(err, &network) && network.Timeout():
		r.Error = recording.Timeout
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		r.Error = recording.EOF
	case errno != 0, r.Stage == recording.Connecting:
		r.Error = recording.Unreachable
	case errors.Is(err, fastcgi.ErrRejected):
		r.Error = "fastcgi-rejected"
	case errors.As(err, &operation), r.Stage == recording.Waiting:
		// With no errno and no byte of an answer, only TLS is left. Its alerts are OpErrors.
		r.Error = recording.TLS
	default:
		// A parser's message quotes what the server sent, which may be anything.
		r.Error = recording.Malformed
		r.Detail, _, _ = strings.Cut(r.Detail, `"`)
		r.Detail, _, _ = strings.Cut(strings.TrimRight(r.Detail, ": "), ":")
	}
	if r.Stage == recording.Reading && (r.Error == recording.EOF || r.Error == recording.Reset) {
		r.Error = recording.Truncated
	}
}

// detail leaves out addresses and ports, so that equal errors have equal text.
func detail(err error) string {
	var operation *net.OpError
	var dns *net.DNSError
	switch {
	case errors.As(err, &dns):
		return "lookup " + dns.Name + ": " + strings.TrimSpace(dns.Err[strings.LastIndex(dns.Err, ": ")+1:])
	case errors.As(err, &operation):
		err = operation.Err
	}
	return clip(err.Error())
}

func clip(text string) string {
	const longestName = 253
	return strings.ToValidUTF8(text[:min(len(text), longestName)], "")
}
