package load

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"strconv"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/fastcgi"
)

// NoSuchScript is the Detail of a request whose script the FastCGI server could not find.
const NoSuchScript = "the server has no such script"

// A reused connection occupies one of the server's workers, so FastCGI opens new ones by default and keeps only one persistent.
var fastCGIProtocol = Protocol{
	Schemes: []string{"fastcgi"}, synonyms: map[string]string{"fcgi": "fastcgi"}, plainPort: "9000",
	Connections: "new", FitsAnyURL: true, ImpliedBy: hasScript, CheckOptions: checkFastCGIOptions,
	isSafe: hasSafeMethod, newTransport: newFastCGITransport,
}

func hasScript(c *Config) bool { return c.Script != "" || c.Params["SCRIPT_FILENAME"] != "" }

func checkFastCGIOptions(c *Config, chosen string) error {
	switch {
	case chosen == "fastcgi" && !hasScript(c):
		return errors.New("FastCGI needs a script: pass --script with its path inside the container")
	case chosen != "fastcgi" && (c.Script != "" || len(c.Params) > 0):
		return fmt.Errorf("--script and --param are for FastCGI, not %s: drop them, or pass --protocol fastcgi", chosen)
	}
	return nil
}

func newFastCGITransport(client *Client, o *origin, target vegeta.Target) (transport, error) {
	config := &client.config
	request, err := target.Request()
	if err != nil {
		return nil, err
	}
	params, err := fastcgi.EncodeParams(cgiParams(config, request))
	if err != nil {
		return nil, err
	}
	rest, _ := encodeOnce(client, "fastcgi", target.Body, func() ([]byte, error) { return fastcgi.AppendBody(nil, target.Body), nil })
	seqParam := cgiName(seqHeader)

	return newSerialTransport(client, o, target, 1, func(c *conn, seq string, keep bool, body io.Writer) (response, error) {
		out := append(fastcgi.AppendBegin(c.scratch[:0], keep), params...)
		if seq != "" {
			out = fastcgi.AppendParam(out, seqParam, seq)
		}
		c.send(out, rest)
		return readFastCGI(c, config.PodHeader, body)
	}), nil
}

func cgiName(header string) string {
	return "HTTP_" + strings.ToUpper(strings.ReplaceAll(header, "-", "_"))
}

func cgiParams(config *Config, request *http.Request) map[string]string {
	script := cmp.Or(config.Params["SCRIPT_FILENAME"], config.Script)
	params := map[string]string{
		"GATEWAY_INTERFACE": "CGI/1.1",
		"SERVER_PROTOCOL":   "HTTP/1.1",
		"SERVER_SOFTWARE":   "rollprobe",
		"SERVER_NAME":       request.URL.Hostname(),
		"SERVER_PORT":       "80",
		"REMOTE_ADDR":       "127.0.0.1",
		"REQUEST_METHOD":    request.Method,
		"REQUEST_URI":       request.URL.RequestURI(),
		"QUERY_STRING":      request.URL.RawQuery,
		"CONTENT_LENGTH":    strconv.FormatInt(request.ContentLength, 10),
		"CONTENT_TYPE":      request.Header.Get("Content-Type"),
		"HTTP_HOST":         request.Host,
		"SCRIPT_FILENAME":   script,
		"SCRIPT_NAME":       path.Join("/", path.Base(script)),
		"DOCUMENT_ROOT":     path.Dir(script),
	}
	for name, values := range request.Header {
		params[cgiName(name)] = strings.Join(values, ", ")
	}
	maps.Copy(params, config.Params)
	return params
}

type cgiReader struct {
	records fastcgi.Response
	stdout  headerReader
}

func readFastCGI(c *conn, podHeader string, body io.Writer) (got response, err error) {
	c.limit = maxHeaderBytes
	if c.cgi == nil {
		c.cgi = &cgiReader{stdout: headerReader{Reader: bufio.NewReaderSize(nil, 512)}}
	}
	records, stdout := &c.cgi.records, &c.cgi.stdout
	records.Reset(c.reader.Reader)
	stdout.Reset(records)
	status := ""
	err = stdout.fields(func(name, value []byte) {
		if got.noteIdentity(name, value, podHeader); status == "" && equalFold(name, "Status") {
			status = string(value)
		}
	})
	if errors.Is(err, io.EOF) {
		err = errors.New("the answer ended inside its headers")
	}
	if err != nil {
		return response{}, err
	}
	c.limit = noLimit
	code, _, _ := strings.Cut(cmp.Or(status, "200"), " ")
	if got.status, err = strconv.Atoi(code); err != nil || len(code) != 3 || got.status < http.StatusContinue {
		return response{}, fmt.Errorf("%w: bad Status header", fastcgi.ErrMalformed)
	}
	got.relayed = true // no proxy writes its error pages in FastCGI
	err = copyBody(body, stdout.Reader)
	if bytes.Contains(records.Stderr, []byte("Primary script unknown")) ||
		bytes.Contains(records.Stderr, []byte("security.limit_extensions")) {
		got.detail = NoSuchScript
	}
	return got, err
}
