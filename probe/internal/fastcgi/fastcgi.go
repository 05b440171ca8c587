// Package fastcgi is the client's side of a FastCGI responder request.
package fastcgi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	version    = 1
	requestID  = 1
	responder  = 1
	headerSize = 8
	maxContent = 0xffff
	maxStderr  = 512

	typeBeginRequest = 1
	typeEndRequest   = 3
	typeParams       = 4
	typeStdin        = 5
	typeStdout       = 6
	typeStderr       = 7
)

var (
	// ErrMalformed means that the server does not speak FastCGI.
	ErrMalformed = errors.New("the answer is not FastCGI")
	// ErrRejected means that the server ended the request without running it.
	ErrRejected = errors.New("the server rejected the request")
)

// AppendBegin starts a request. With keep, the server leaves the connection open after it.
func AppendBegin(out []byte, keep bool) []byte {
	content := [8]byte{1: responder}
	if keep {
		content[2] = 1
	}
	return appendRecord(out, typeBeginRequest, content[:])
}

func EncodeParams(params map[string]string) ([]byte, error) {
	var out, content []byte
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pair := appendPair(nil, name, params[name])
		if len(pair) > maxContent {
			return nil, fmt.Errorf("the FastCGI parameter %s is over 64 KiB: shorten it", name)
		}
		// php-fpm wants each pair inside one record.
		if len(content)+len(pair) > maxContent {
			out, content = appendRecord(out, typeParams, content), nil
		}
		content = append(content, pair...)
	}
	if len(content) > 0 {
		out = appendRecord(out, typeParams, content)
	}
	return out, nil
}

func AppendParam(out []byte, name, value string) []byte {
	var pair [64]byte
	return appendRecord(out, typeParams, appendPair(pair[:0], name, value))
}

// AppendBody ends the parameters, and adds the body.
func AppendBody(out, body []byte) []byte {
	out = appendRecord(out, typeParams, nil)
	for part := range slices.Chunk(body, maxContent) {
		out = appendRecord(out, typeStdin, part)
	}
	return appendRecord(out, typeStdin, nil)
}

func appendRecord(out []byte, kind byte, content []byte) []byte {
	out = append(out, version, kind, 0, requestID, byte(len(content)>>8), byte(len(content)), 0, 0)
	return append(out, content...)
}

func appendPair(out []byte, name, value string) []byte {
	for _, size := range [...]int{len(name), len(value)} {
		if size < 128 {
			out = append(out, byte(size))
		} else {
			out = binary.BigEndian.AppendUint32(out, uint32(size)|1<<31)
		}
	}
	return append(append(out, name...), value...)
}

// Response reads the standard output of one request. Only END_REQUEST gives io.EOF:
// a connection that ends sooner gives io.ErrUnexpectedEOF.
type Response struct {
	// Stderr is the start of what the server wrote to standard error.
	Stderr []byte

	source           io.Reader
	content, padding int
	err              error
	scratch          [maxStderr]byte
}

// Reset starts reading a response from source. It never reads past that response's end.
func (r *Response) Reset(source io.Reader) {
	r.Stderr, r.source, r.content, r.padding, r.err = r.Stderr[:0], source, 0, 0, nil
}

func (r *Response) Read(p []byte) (int, error) {
	for r.content == 0 && r.err == nil {
		r.err = r.nextRecord()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.source.Read(p[:min(len(p), r.content)])
	r.content -= n
	if n == 0 {
		r.err = unexpected(err)
	}
	return n, r.err
}

func (r *Response) nextRecord() error {
	header, err := r.take(r.padding + headerSize)
	if err != nil {
		return err
	}
	header = header[r.padding:]
	if header[0] != version || binary.BigEndian.Uint16(header[2:]) != requestID {
		return ErrMalformed
	}
	size := int(binary.BigEndian.Uint16(header[4:]))
	r.padding = int(header[6])
	switch header[1] {
	case typeStdout:
		r.content = size
		return nil
	case typeStderr:
		return r.readStderr(size)
	case typeEndRequest:
		return r.end(size)
	}
	return ErrMalformed
}

func (r *Response) end(size int) error {
	if size != 8 {
		return ErrMalformed
	}
	content, err := r.take(size + r.padding)
	if err != nil {
		return err
	}
	if status := content[4]; status != 0 {
		return fmt.Errorf("%w with protocol status %d", ErrRejected, status)
	}
	return io.EOF
}

func (r *Response) readStderr(size int) error {
	for size > 0 {
		text, err := r.take(min(size, len(r.scratch)))
		if err != nil {
			return err
		}
		r.Stderr = append(r.Stderr, text[:min(len(text), maxStderr-len(r.Stderr))]...)
		size -= len(text)
	}
	return nil
}

// take returns the next size bytes, which are valid until the next call.
func (r *Response) take(size int) ([]byte, error) {
	_, err := io.ReadFull(r.source, r.scratch[:size])
	return r.scratch[:size], unexpected(err)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
