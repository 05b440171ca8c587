package load

import (
	"cmp"
	"errors"
	"io"
	"net"
	"strconv"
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
)

// The plain numbers are the Windows socket errors with the same meaning.
var (
	localErrors = map[syscall.Errno]string{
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

// classify records a transport's or a parser's error in r, which got as far as r.Stage.
func classify(r *recording.Request, err error) {
	errno, _ := errors.AsType[syscall.Errno](err)
	dns, _ := errors.AsType[*net.DNSError](err)
	network, _ := errors.AsType[net.Error](err)
	operation, _ := errors.AsType[*net.OpError](err)

	// The detail leaves out addresses and ports, so that equal errors have equal text.
	switch {
	case dns != nil:
		r.Detail = "lookup " + dns.Name + ": " + strings.TrimSpace(dns.Err[strings.LastIndex(dns.Err, ": ")+1:])
	case operation != nil:
		r.Detail = truncate(operation.Err.Error())
	default:
		r.Detail = truncate(err.Error())
	}

	switch {
	case localErrors[errno] != "":
		r.Error, r.Unsent = localErrors[errno], true
	case dns != nil && strings.Contains(dns.Err, syscall.EMFILE.Error()):
		r.Error, r.Unsent = outOfDescriptors, true
	case dns != nil:
		r.Error = recording.DNS
	case networkErrors[errno] != "":
		r.Error = networkErrors[errno]
	case network != nil && network.Timeout():
		r.Error = recording.Timeout
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		r.Error = recording.EOF
	case errno != 0, r.Stage == recording.Connecting:
		r.Error = recording.Unreachable
	case errors.Is(err, fastcgi.ErrRejected):
		r.Error = "fastcgi-rejected"
	case operation != nil, r.Stage == recording.Waiting:
		// An error with no errno, before any byte of a response, can only be from TLS. TLS alerts are OpErrors.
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

func truncate(text string) string {
	const longestName = 253
	return strings.ToValidUTF8(text[:min(len(text), longestName)], "")
}

// failure is an error that a protocol has classified itself. Its detail never quotes the server.
type failure struct {
	name, detail string
	// author wrote the response, if that is known.
	author string
	// cause, if set, is the transport's error, which gives the name.
	cause error
	// unprocessed is set when the server is known to have done nothing with the request.
	unprocessed bool
	// own is set when the fault is the prober's.
	own bool
}

func (f *failure) Error() string { return cmp.Or(f.detail, f.name) }

var (
	errBodyLacksText = &failure{name: recording.Assertion, detail: "the body lacks the expected text"}
	// errExpectedStatus ends a request early, as a success.
	errExpectedStatus = &failure{}
)

func malformed(detail string) error { return &failure{name: recording.Malformed, detail: detail} }

func badStatus(status int, detail string) *failure {
	return &failure{name: "http-" + strconv.Itoa(status), detail: detail}
}

func recordError(r *recording.Request, err error) {
	switch named, is := errors.AsType[*failure](err); {
	case err == nil:
	case !is:
		classify(r, err)
	case named.cause != nil:
		classify(r, named.cause)
		r.Detail = named.detail
	default:
		r.Error, r.Detail, r.Unsent, r.Author = named.name, named.detail, named.own, named.author
	}
}
