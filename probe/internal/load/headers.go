package load

import (
	"bufio"
	"bytes"
	"errors"

	"golang.org/x/net/http/httpguts"
)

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
