package load

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/net/http/httpguts"
)

var http1Protocol = Protocol{Schemes: []string{"http", "https"}, tlsScheme: "https", isSafe: hasSafeMethod, newTransport: newHTTP1Transport}

func hasSafeMethod(_ *url.URL, target vegeta.Target) bool {
	return target.Method == http.MethodGet || target.Method == http.MethodHead
}

func newHTTP1Transport(client *Client, o *origin, target vegeta.Target) (transport, error) {
	request, err := newHTTPRequest(target)
	if err != nil {
		return nil, err
	}
	config := &client.config
	head, err := encodeHTTPHead(request)
	if err != nil {
		return nil, err
	}
	marked, err := encodeHTTPHead(config.Marking.mark(request, ""))
	if err != nil {
		return nil, err
	}
	parts := config.Marking.split(marked)
	persistent := persistentFor(config.Backends, config.laneRate(client.origins))

	return newSerialTransport(client, o, target, persistent, func(c *conn, seq string, keep bool, body io.Writer) (response, error) {
		out := c.scratch[:0]
		if seq == "" {
			out = append(out, head...)
		} else {
			out = append(out, parts[0]...)
			for _, part := range parts[1:] {
				out = append(append(out, seq...), part...)
			}
			out = append(append(append(out, seqHeader+": "...), seq...), "\r\n"...)
		}
		if !keep {
			out = append(out, "Connection: close\r\n"...)
		}
		c.send(append(out, "\r\n"...), target.Body)
		return readHTTP(c, request.Method == http.MethodHead, config.PodHeader, body)
	}), nil
}

// encodeHTTPHead returns the request line and the headers, without the empty line after them.
func encodeHTTPHead(request *http.Request) ([]byte, error) {
	// With the body emptied, Write fails after the headers and copies nothing.
	if request.ContentLength > 0 {
		request.Body = io.NopCloser(&bytes.Buffer{})
	}
	var written bytes.Buffer
	err := request.Write(&written)
	end := bytes.Index(written.Bytes(), []byte("\r\n\r\n"))
	if end < 0 {
		return nil, err
	}
	return written.Bytes()[:end+len("\r\n")], nil
}

// newHTTPRequest adds a User-Agent and the URL's credentials, unless the user's headers have them.
func newHTTPRequest(target vegeta.Target) (*http.Request, error) {
	request, err := target.Request()
	if err != nil {
		return nil, err
	}
	// net/http writes a query as it is, and a space would break the request line.
	request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, " ", "%20")
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", userAgent)
	}
	if user := request.URL.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}

// httpHead is a response's status line and headers, parsed by net/http's rules.
type httpHead struct {
	response
	// old is set for versions before HTTP/1.1, which have no chunks and close by default.
	old, keepAlive, chunked bool
	// length is the Content-Length, and digits its number of digits: 0 if the header is absent.
	length uint64
	digits int
	err    error
}

// readHTTP reads one response, skipping any 1xx before it. bodiless is set for a HEAD request.
func readHTTP(c *conn, bodiless bool, podHeader string, body io.Writer) (response, error) {
	c.limit = maxHeaderBytes
	var head httpHead
	for head.status < http.StatusOK && head.status != http.StatusSwitchingProtocols {
		head = httpHead{}
		if err := head.read(&c.reader, podHeader); err != nil {
			return response{}, err
		}
	}
	c.limit = noLimit
	got := head.response
	body = got.keepPage(body)
	switch {
	case got.status == http.StatusSwitchingProtocols:
		got.closing = true
	case bodiless, got.status == http.StatusNoContent, got.status == http.StatusNotModified:
	case head.chunked:
		return got, readChunks(c, body)
	case head.digits > 0:
		return got, readSized(c, head.length, body)
	default:
		got.closing = true
		return got, copyBody(body, c.reader.Reader)
	}
	return got, nil
}

func (h *httpHead) read(from *headerReader, podHeader string) error {
	line, err := from.line()
	if err != nil {
		return err
	}
	version, rest, found := bytes.Cut(line, []byte(" "))
	code, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	major, minor, known := http.ParseHTTPVersion(string(version))
	h.status, err = strconv.Atoi(string(code))
	switch {
	case !found:
		return errors.New("malformed HTTP response")
	case len(code) != 3 || err != nil || h.status < 0:
		return errors.New("malformed HTTP status code")
	case !known:
		return errors.New("malformed HTTP version")
	}
	h.old = major < 1 || major == 1 && minor == 0
	err = from.fields(func(name, value []byte) {
		h.noteIdentity(name, value, podHeader)
		h.noteFraming(name, value)
	})
	if err != nil {
		return err
	}
	h.closing = h.closing || major < 1 || h.old && !h.keepAlive
	return h.err
}

func (h *httpHead) noteFraming(name, value []byte) {
	switch {
	case equalFold(name, "Content-Length"):
		length, err := strconv.ParseUint(string(value), 10, 63)
		if err != nil || h.digits > 0 && (length != h.length || len(value) != h.digits) {
			h.err = errors.New("bad Content-Length")
		}
		h.length, h.digits = length, len(value)
	case equalFold(name, "Transfer-Encoding") && !h.old:
		if h.chunked || !equalFold(value, "chunked") {
			h.err = errors.New("unsupported transfer encoding")
		}
		h.chunked = true
	case equalFold(name, "Connection"):
		tokens := []string{string(value)}
		h.closing = h.closing || httpguts.HeaderValuesContainsToken(tokens, "close")
		h.keepAlive = h.keepAlive || h.old && httpguts.HeaderValuesContainsToken(tokens, "keep-alive")
	}
}

func readSized(c *conn, length uint64, body io.Writer) error {
	if length <= uint64(c.reader.Buffered()) {
		whole, _ := c.reader.Peek(int(length))
		_, _ = c.reader.Discard(len(whole))
		_, err := body.Write(whole)
		return err
	}
	rest := &io.LimitedReader{R: c.reader.Reader, N: int64(length)}
	if err := copyBody(body, rest); err != nil || rest.N == 0 {
		return err
	}
	return io.ErrUnexpectedEOF
}

func readChunks(c *conn, body io.Writer) error {
	if err := copyBody(body, httputil.NewChunkedReader(c.reader.Reader)); err != nil {
		return err
	}
	c.limit = c.received + maxHeaderBytes
	return c.reader.fields(func(_, _ []byte) {})
}
