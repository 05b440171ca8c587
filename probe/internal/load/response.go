package load

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/url"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// seqHeader carries each request's number, under the name that vegeta gives it.
	seqHeader      = "X-Vegeta-Seq"
	maxHeaderBytes = 1 << 20
)

type response struct {
	status int
	// pod and software are the values of --pod-header and X-Powered-By.
	pod, software string
	fingerprint
	authorship
	// closing is set when the server will not take another request on this connection.
	closing bool
	// detail explains an unexpected status, where the protocol has more to say.
	detail string
}

func (a *response) noteIdentity(name, value []byte, podHeader string) {
	a.noteAuthor(name, value)
	if a.addName(name); a.location == "" && equalFold(name, "Location") {
		a.location = truncate(string(value))
	}
	if a.pod == "" && equalFold(name, podHeader) {
		a.pod = truncate(string(value))
	}
	if a.software == "" && equalFold(name, "X-Powered-By") {
		a.software = truncate(string(value))
	}
}

// checkResponse applies --expect-status and --expect-body to a whole response.
func (c *Client) checkResponse(r *recording.Request, got *response, body *bodySearch, seq string) error {
	switch {
	case !c.config.expects(got.status):
		return c.withAuthor(badStatus(got.status, got.detail), got)
	case body.lacksText():
		return errBodyLacksText
	case seq != "":
		c.noteGood(&got.authorship)
		c.compareFingerprint(r, got.fingerprint)
	}
	return nil
}

// bodySearch counts a body and looks for a text in it, in bounded memory.
type bodySearch struct {
	want  []byte
	tail  []byte
	found bool
	size  uint64
}

func (s *bodySearch) Write(p []byte) (int, error) {
	s.size += uint64(len(p))
	if !s.found && len(s.want) > 0 {
		s.tail = append(s.tail, p...)
		s.found = bytes.Contains(s.tail, s.want)
		s.tail = append(s.tail[:0], s.tail[max(0, len(s.tail)-len(s.want)):]...)
	}
	return len(p), nil
}

func (s *bodySearch) lacksText() bool { return len(s.want) > 0 && !s.found }

var copyBuffers = sync.Pool{New: func() any { return new([8 << 10]byte) }}

func copyBody(to io.Writer, from io.Reader) error {
	buffer := copyBuffers.Get().(*[8 << 10]byte)
	defer copyBuffers.Put(buffer)
	// io.Copy would use bufio's WriteTo, which cannot tell a complete body from a truncated one.
	for {
		n, err := from.Read(buffer[:])
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// fingerprint tells the application's good responses from others, such as a proxy's fallback page.
type fingerprint struct {
	// names has a bit for each header name, so that their order and number do not matter.
	names    uint64
	location string
}

func (f *fingerprint) addName(name []byte) {
	// These headers depend on the lane or the client, not on the server.
	for _, ignored := range [...]string{"Connection", "Keep-Alive", "Content-Length", "Transfer-Encoding", "Set-Cookie"} {
		if equalFold(name, ignored) {
			return
		}
	}
	var hash uint64
	for _, letter := range name {
		hash = 31*hash + uint64(letter|0x20)
	}
	f.names |= 1 << (hash % 61)
}

// compareFingerprint marks a good response whose header names differ from the target's first. It also reports the first redirect.
func (c *Client) compareFingerprint(r *recording.Request, form fingerprint) {
	const seen = 1 << 63
	first := &c.firstHeaders[r.Target]
	if first.Load() == 0 {
		first.CompareAndSwap(0, form.names|seen)
	}
	if first.Load() != form.names|seen {
		r.Detail = recording.OtherHeaders
	}
	if r.Status/100 != 3 || form.location == "" || c.Facts == nil || c.redirected.Swap(true) {
		return
	}
	base, _ := url.Parse(c.config.Targets[r.Target].URL) // New has parsed it
	if leadsTo, err := base.Parse(form.location); err == nil {
		c.describeSender(recording.Sender{Redirect: redact.URL(leadsTo.String())})
	}
}

// maxHeaderKept is how much of one header is kept. net/http keeps every header whole,
// which takes gigabytes when many requests are in flight to a server that sends endless headers.
const maxHeaderKept = 2 << 10

var errBadHeader = errors.New("malformed MIME header line")

// headerReader reads the lines and headers of a response in constant memory.
type headerReader struct {
	*bufio.Reader
	// text is the start of the current line or header.
	text []byte
}

// line returns the start of the next line.
func (f *headerReader) line() ([]byte, error) {
	f.text = f.text[:0]
	for {
		part, more, err := f.ReadLine()
		if f.keep(part); err != nil || !more {
			return f.text, err
		}
	}
}

func (f *headerReader) keep(part []byte) {
	f.text = append(f.text, part[:min(len(part), maxHeaderKept-len(f.text))]...)
}

// fields calls visit for each header, up to the empty line. It accepts what net/textproto does.
func (f *headerReader) fields(visit func(name, value []byte)) error {
	f.text = f.text[:0]
	for {
		part, more, err := f.ReadLine()
		if err != nil {
			return err
		}
		folded := len(part) > 0 && (part[0] == ' ' || part[0] == '\t')
		switch {
		case folded && len(f.text) == 0:
			return errBadHeader
		case folded:
			f.text = trimSpace(f.text)
			f.keep([]byte(" "))
			part = bytes.TrimLeft(part, " \t")
		case len(f.text) > 0:
			name, value, _ := bytes.Cut(f.text, []byte(":"))
			visit(name, trimSpace(value))
			f.text = f.text[:0]
		}
		if len(part) == 0 && !folded {
			return nil
		}
		if err := f.keepLine(part, more); err != nil {
			return err
		}
		if !folded && !startsWithName(f.text) {
			return errBadHeader
		}
	}
}

// keepLine reads the rest of a header line that starts with part, and refuses control characters.
func (f *headerReader) keepLine(part []byte, more bool) (err error) {
	for err == nil {
		for _, b := range part {
			if b < ' ' && b != '\t' || b == 0x7f {
				return errBadHeader
			}
		}
		if f.keep(part); !more {
			break
		}
		part, more, err = f.ReadLine()
	}
	return err
}

func startsWithName(field []byte) bool {
	for i, b := range field {
		if b != ' ' && !httpguts.IsTokenRune(rune(b)) {
			return b == ':' && i > 0
		}
	}
	return false
}

func trimSpace(text []byte) []byte { return bytes.Trim(text, " \t") }

// equalFold compares without regard to the case of ASCII letters.
func equalFold(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}
