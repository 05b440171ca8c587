package load

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"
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
	// Only the request line and headers are wanted. With the body emptied, Write fails after them and copies nothing.
	if len(target.Body) > 0 {
		request.Body = io.NopCloser(&bytes.Buffer{})
	}
	var written bytes.Buffer
	err = request.Write(&written)
	end := bytes.Index(written.Bytes(), []byte("\r\n\r\n"))
	if end < 0 {
		return nil, err
	}
	head, config := written.Bytes()[:end+len("\r\n")], &client.config
	persistent := persistentFor(config.Backends, config.laneRate(client.origins))

	return newSerialTransport(client, o, target, persistent, func(c *conn, seq string, keep bool, body io.Writer) (response, error) {
		out := append(c.scratch[:0], head...)
		if seq != "" {
			out = append(append(append(out, seqHeader+": "...), seq...), "\r\n"...)
		}
		if !keep {
			out = append(out, "Connection: close\r\n"...)
		}
		c.send(append(out, "\r\n"...), target.Body)
		return readHTTP(c, request.Method == http.MethodHead, config.PodHeader, body)
	}), nil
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
		request.Header.Set("User-Agent", "rollprobe")
	}
	if user := request.URL.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}
