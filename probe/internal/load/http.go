package load

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

func prepareHTTP(config *Config, target vegeta.Target) (exchange, error) {
	request, err := target.Request()
	if err != nil {
		return nil, err
	}
	// net/http writes a query as it is, and a space would break the request line.
	request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, " ", "%20")
	addDefaultHeaders(request)
	var wire headWriter
	if err := request.Write(&wire); wire.head == nil {
		return nil, err
	}
	head := wire.head

	return func(c *conn, seq string, keep bool, body io.Writer) (answer, error) {
		out := append(c.scratch[:0], head...)
		if seq != "" {
			out = append(append(append(out, seqHeader+": "...), seq...), "\r\n"...)
		}
		if !keep {
			out = append(out, "Connection: close\r\n"...)
		}
		c.send(append(out, "\r\n"...), target.Body)
		return readHTTP(c, request.Method == http.MethodHead, config.PodHeader, body)
	}, nil
}

// headWriter keeps a request's line and headers, and fails at the body so that it is not copied.
type headWriter struct {
	written []byte
	// head lacks the empty line at its end.
	head []byte
}

func (w *headWriter) Write(p []byte) (int, error) {
	w.written = append(w.written, p...)
	if end := bytes.Index(w.written, []byte("\r\n\r\n")); end >= 0 {
		w.head = bytes.Clone(w.written[:end+len("\r\n")])
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

// addDefaultHeaders names the prober and passes on the URL's credentials, unless the user's headers do.
func addDefaultHeaders(request *http.Request) {
	if request.Header.Get("User-Agent") == "" {
		request.Header.Set("User-Agent", "rollprobe")
	}
	if user := request.URL.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
}
