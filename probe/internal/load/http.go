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
	var wire bytes.Buffer
	if err := request.Write(&wire); err != nil {
		return nil, err
	}
	split := bytes.Index(wire.Bytes(), []byte("\r\n\r\n")) + len("\r\n")
	head, rest := wire.Bytes()[:split], wire.Bytes()[split:]

	return func(c *conn, seq string, keep bool, body io.Writer) (answer, error) {
		out := append(c.scratch[:0], head...)
		if seq != "" {
			out = append(append(append(out, seqHeader+": "...), seq...), "\r\n"...)
		}
		if !keep {
			out = append(out, "Connection: close\r\n"...)
		}
		c.send(out, rest)
		return readHTTP(c, request.Method == http.MethodHead, config.PodHeader, body)
	}, nil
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
