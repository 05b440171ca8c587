package load

import (
	"bytes"
	"errors"
	"io"
	"sync"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

const (
	// seqHeader carries each request's number, under the name that vegeta gives it.
	seqHeader      = "X-Vegeta-Seq"
	maxHeaderBytes = 1 << 20
)

// A protocol prepares one target's request once, and returns what sends it.
type protocol func(*Config, vegeta.Target) (exchange, error)

// An exchange sends one request on c and reads the whole answer, copying its body to body.
// With an empty seq the request is not part of the load. With keep, c is to be used again.
type exchange func(c *conn, seq string, keep bool, body io.Writer) (answer, error)

type answer struct {
	status int
	// pod and software are what the server calls itself.
	pod, software string
	answerForm
	// closing is set when the server will not take another request on this connection.
	closing bool
	// detail explains an unexpected status, where the protocol has more to say.
	detail string
}

func (a *answer) noteIdentity(name, value []byte, podHeader string) {
	if a.addName(name); a.location == "" && sameWord(name, "Location") {
		a.location = clip(string(value))
	}
	if a.pod == "" && sameWord(name, podHeader) {
		a.pod = clip(string(value))
	}
	if a.software == "" && sameWord(name, "X-Powered-By") {
		a.software = clip(string(value))
	}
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

var copyBuffers = sync.Pool{New: func() any { return new([8 << 10]byte) }}

func copyBody(to io.Writer, from io.Reader) error {
	buffer := copyBuffers.Get().(*[8 << 10]byte)
	defer copyBuffers.Put(buffer)
	// io.Copy would use bufio's WriteTo, which drops the difference between an end and a cut.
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
