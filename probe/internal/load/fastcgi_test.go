package load

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rollprobe/rollprobe/probe/internal/fastcgi"
)

func TestFastCGIAgainstTheStandardServer(t *testing.T) {
	t.Parallel()
	listener := listen(t)
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			env := fcgi.ProcessEnv(r)
			_, _ = w.Write(make([]byte, 100_000))
			_, _ = fmt.Fprintln(w, r.Method, r.URL.RequestURI(), r.Header.Get("X-Tag"), r.Header.Get(seqHeader),
				env["SCRIPT_FILENAME"], env["DOCUMENT_ROOT"], len(env["A"]), len(env["B"]), len(body))
		}))
	}()
	config := configFor("fastcgi://" + listener.Addr().String() + "/cart?id=1")
	config.Protocol, config.Lanes = "fastcgi", reuseLane
	config.Params = map[string]string{"SCRIPT_FILENAME": "/app/index.php", "A": strings.Repeat("a", 60_000), "B": strings.Repeat("b", 50_000)}
	config.Targets[0].Method, config.Targets[0].Body = http.MethodPost, make([]byte, 200_000)
	config.Targets[0].Header.Set("X-Tag", "blue")
	config.ExpectBody = "POST /cart?id=1 blue 0 /app/index.php /app 60000 50000 200000\n"
	client := newClient(t, config)
	for i := range 3 {
		if got := sendOne(client); got.Error != "" || got.Status != http.StatusOK || got.Reused != (i > 0) {
			t.Errorf("request %d: got %+v, want a good answer on one connection", i, got)
		}
	}
}

func cgiRecord(kind byte, content string) string {
	return string([]byte{1, kind, 0, 1, byte(len(content) >> 8), byte(len(content)), 3, 0}) + content + "pad"
}

func TestFastCGIAnswers(t *testing.T) {
	t.Parallel()
	page, end := cgiRecord(6, "Content-Type: text/html\r\n\r\nhello"), cgiRecord(3, "\x00\x00\x00\x00\x00\x00\x00\x00")
	for name, test := range map[string]struct {
		response, want string
		noScript       bool
	}{
		"no Status":           {response: page + end},
		"warning on stderr":   {response: cgiRecord(7, "PHP Notice") + page + cgiRecord(6, "") + end},
		"no END_REQUEST":      {response: page + cgiRecord(6, ""), want: "truncated"},
		"cut END_REQUEST":     {response: page + end[:12], want: "truncated"},
		"nothing":             {want: "eof"},
		"no output":           {response: end, want: "malformed"},
		"503":                 {response: cgiRecord(6, "Status: 503 Busy\r\n\r\n") + end, want: "http-503"},
		"bad Status":          {response: cgiRecord(6, "Status: fine\r\n\r\n") + end, want: "malformed"},
		"negative Status":     {response: cgiRecord(6, "Status: -20\r\n\r\n") + end, want: "malformed"},
		"overloaded":          {response: cgiRecord(3, "\x00\x00\x00\x00\x02\x00\x00\x00"), want: "fastcgi-rejected"},
		"an HTTP server":      {response: "HTTP/1.1 400 Bad Request\r\n\r\n", want: "malformed"},
		"the application 404": {response: cgiRecord(6, "Status: 404\r\n\r\n") + end, want: "http-404"},
		"missing script": {
			response: cgiRecord(7, "Primary script unknown") + cgiRecord(6, "Status: 404 Not Found\r\n\r\nFile not found.\n") + end,
			want:     "http-404", noScript: true,
		},
	} {
		config := configFor("fastcgi://" + serveTCP(t, func(conn *net.TCPConn) {
			var request bytes.Buffer
			for !bytes.HasSuffix(request.Bytes(), fastcgi.AppendBody(nil, nil)) {
				if _, err := io.CopyN(&request, conn, 1); err != nil {
					return
				}
			}
			_, _ = io.WriteString(conn, test.response)
		}))
		config.Script = "/app/index.php"
		if got := sendOne(newClient(t, config)); got.Error != test.want || (got.Detail == NoSuchScript) != test.noScript {
			t.Errorf("%s: got %q (%s), want %q", name, got.Error, got.Detail, test.want)
		}
	}
}

func readFastCGIWithTextproto(data []byte) (reading, error) {
	source := bytes.NewReader(data)
	var records fastcgi.Response
	records.Reset(source)
	stdout := bufio.NewReader(&records)
	header, err := textproto.NewReader(stdout).ReadMIMEHeader()
	if err != nil {
		return reading{}, err
	}
	code := "200"
	if i := slices.IndexFunc(header["Status"], func(value string) bool { return strings.Trim(value, " \t") != "" }); i >= 0 {
		code, _, _ = strings.Cut(strings.Trim(header["Status"][i], " \t"), " ")
	}
	status, err := strconv.Atoi(code)
	if err != nil || len(code) != 3 || status < 100 {
		return reading{}, fastcgi.ErrMalformed
	}
	body, err := io.ReadAll(stdout)
	return reading{response{status: status, pod: firstOf(header["X-Pod"]), software: firstOf(header["X-Powered-By"])}, string(body), source.Len()}, err
}

func FuzzFastCGIIsReadAsTextprotoReadsIt(f *testing.F) {
	end := cgiRecord(3, string(make([]byte, 8)))
	f.Add([]byte(cgiRecord(6, "Status: 503 Busy\r\nX-Pod: web\r\n 1\r\n") + cgiRecord(7, "warning") + cgiRecord(6, "\r\nhello") + end + "next"))
	f.Add([]byte(cgiRecord(6, "X-Powered-By: PHP\n\n") + cgiRecord(6, "") + end))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= maxHeaderKept {
			return
		}
		want, wantErr := readFastCGIWithTextproto(data)
		var body strings.Builder
		source := bytes.NewReader(data)
		c := connReading(iotest.HalfReader(source), 16)
		found, err := readFastCGI(c, "x-pod", &body)
		found.detail, found.fingerprint, found.authorship = "", fingerprint{}, authorship{}
		got := reading{found, body.String(), source.Len() + c.reader.Buffered()}
		if (err == nil) != (wantErr == nil) || err == nil && got != want {
			t.Errorf("got %+v and %v, want %+v and %v", got, err, want, wantErr)
		}
	})
}
