package load

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"testing"

	vegeta "github.com/tsenart/vegeta/v12/lib"
)

// AddEchoProtocol puts a made-up protocol in the table until the test ends. A request is a line, which the server sends back.
func AddEchoProtocol(t *testing.T) (address string) {
	echo := &Protocol{
		Schemes: []string{"echo", "echos"}, tlsScheme: "echos", plainPort: "7", Alias: "rfc862", synonyms: map[string]string{"parrot": "echo"},
		Method: "SAY", Path: "/hello", Connections: "reuse", NoteIfInferred: true,
		isSafe: func(*url.URL, vegeta.Target) bool { return true },
		newTransport: func(client *Client, o *origin, target vegeta.Target) (transport, error) {
			return newSerialTransport(client, o, target, 1, func(c *conn, _ string, _ bool, body io.Writer) (response, error) {
				c.limit = noLimit
				c.send([]byte(target.Method+" "+target.URL+"\n"), nil)
				line, err := c.reader.line()
				_, _ = body.Write(line)
				return response{status: http.StatusOK}, err
			}), nil
		},
	}
	before := Protocols
	Protocols = append(slices.Clone(before), echo)
	t.Cleanup(func() { Protocols = before })
	return serveTCP(t, func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })
}
