package load

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

// connReading returns a connection on which source arrives, through a buffer of that size.
func connReading(source io.Reader, size int) *conn {
	c := &conn{buffers: &buffers{}, stream: struct {
		io.Reader
		io.Writer
	}{Reader: source}}
	c.reader.Reader = bufio.NewReaderSize(c, size)
	return c
}

// reading is the whole result of parsing a response.
type reading struct {
	response
	body   string
	unread int
}

// firstOf is the first value of a header that is not empty.
func firstOf(values []string) string {
	for _, value := range values {
		if value = truncate(strings.Trim(value, " \t")); value != "" {
			return value
		}
	}
	return ""
}

//nolint:bodyclose // there is no connection
func readWithNetHTTP(data []byte, method string, size int) (reading, error) {
	source := bytes.NewReader(data)
	reader := bufio.NewReaderSize(source, size)
	for {
		parsed, err := http.ReadResponse(reader, &http.Request{Method: method})
		if err != nil {
			return reading{}, err
		}
		if upgrade := parsed.StatusCode == http.StatusSwitchingProtocols; upgrade || parsed.StatusCode >= http.StatusOK {
			body, err := io.ReadAll(parsed.Body)
			return reading{response{
				status: parsed.StatusCode, closing: parsed.Close || upgrade,
				pod: firstOf(parsed.Header["X-Pod"]), software: firstOf(parsed.Header["X-Powered-By"]),
			}, string(body), source.Len() + reader.Buffered()}, err
		}
	}
}

var sampleResponses = []string{
	okResponse + "next",
	"HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 2\r\ncontent-length: 2\r\n\r\nok",
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nok",
	"HTTP/1.1 103 Early Hints\r\nX-Pod: early\r\n\r\nHTTP/1.1 204\nx-pod:\t web-1 \nX-Powered-By: PHP/8\n\n",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2;a=b\r\nok\r\n0\r\nSum: 1\r\n\r\nnext",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
	"HTTP/1.1 304 Not Modified\r\nConnection: a,\r\n\tclose\r\nX-Pod: web\r\n  1\r\nContent-Length: 7\r\n\r\n",
	"HTTP/1.1 101 Switching Protocols\r\nUpgrade: other\r\n\r\nhello",
	"HTTP/1.1 200 OK\r\nContent-Length : 1\r\nContent-Length: 2\r\nContent-Length: 02\r\n\r\nok",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
}

func FuzzHTTPIsReadAsNetHTTPReadsIt(f *testing.F) {
	for _, sample := range sampleResponses {
		f.Add([]byte(sample), false, uint8(255))
		f.Add([]byte(sample), true, uint8(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, head bool, extra uint8) {
		// net/http takes version 0.0 for 1.1.
		if len(data) >= maxHeaderKept || bytes.Contains(data, []byte("HTTP/0.0")) {
			return
		}
		method, size := map[bool]string{true: http.MethodHead, false: http.MethodGet}[head], 16+int(extra)
		want, wantErr := readWithNetHTTP(data, method, size)
		for _, deliver := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader} {
			var body strings.Builder
			source := bytes.NewReader(data)
			c := connReading(deliver(source), size)
			found, err := readHTTP(c, head, "x-pod", &body)
			found.fingerprint, found.authorship = fingerprint{}, authorship{}
			got := reading{found, body.String(), source.Len() + c.reader.Buffered()}
			if err == nil && wantErr != nil && onlyDislikesTrailers(wantErr, data[:len(data)-got.unread], size) {
				return
			}
			if (err == nil) != (wantErr == nil) || err == nil && got != want {
				t.Fatalf("got %+v and %v, want %+v and %v", got, err, want, wantErr)
			}
		}
	})
}

// onlyDislikesTrailers reports whether net/http refused a whole answer for the names of its
// trailers, their length or their line ends.
func onlyDislikesTrailers(err error, whole []byte, size int) bool {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	bareEnd := bytes.HasSuffix(whole, []byte("\n")) && !bytes.HasSuffix(whole, []byte("\r\n\r\n"))
	return says("bad trailer key") || says("trailer") && (bareEnd || says("suspiciously long") && len(whole) > size)
}

func TestNoCutAnswerPassesForWhole(t *testing.T) {
	t.Parallel()
	for _, sample := range sampleResponses {
		whole, err := readWithNetHTTP([]byte(sample), http.MethodGet, 4096)
		if err != nil || whole.closing {
			continue
		}
		for cut := range len(sample) - whole.unread {
			if got, err := readHTTP(connReading(strings.NewReader(sample[:cut]), 16), false, "", io.Discard); err == nil {
				t.Errorf("got %+v from %q, want an error", got, sample[:cut])
			}
		}
	}
}

func TestLongHeadersAreReadPast(t *testing.T) {
	t.Parallel()
	cookie := "Set-Cookie: " + strings.Repeat("a", 50_000)
	for end, wantErr := range map[string]error{"\r\n": nil, "\x00\r\n": errBadHeader} {
		text := "HTTP/1.1 200 OK\r\n" + cookie + end + "X-Pod: web-1\r\nContent-Length: 0\r\n\r\n"
		got, err := readHTTP(connReading(strings.NewReader(text), 4096), false, "X-Pod", io.Discard)
		if !errors.Is(err, wantErr) || err == nil && got.pod != "web-1" {
			t.Errorf("ending in %q: got %+v and %v, want web-1 or %v", end, got, err, wantErr)
		}
	}
}
