package load

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestTheRequestForPodsKeepsNoCredentialThatTLSHid(t *testing.T) {
	const kept, removed = "map[Host:[a] X-Key:[hush]] hush", "map[Host:[a] X-Forwarded-Proto:[https]] "
	for _, test := range []struct {
		url, portScheme string
		direct          bool
		want            string
	}{
		{"https://u:hush@a/x?k=hush", "", true, "https://u:hush@a/x?k=hush " + kept},
		{"https://u:hush@a/x?k=hush", "", false, "http://a/x " + removed},
		{"https://u:hush@a/x?k=hush", "https", false, "https://a/x " + removed},
		{"http://a/x?k=hush", "", false, "http://a/x?k=hush " + kept},
		{"h2://a/x", "", false, "http://a/x " + removed},
		{"https://a/x", "h2c", false, "h2c://a/x " + removed},
		{"grpcs://a/", "grpc", false, "grpc://a/ " + removed + "hush"},
	} {
		safe := vegeta.Target{Method: http.MethodGet, URL: test.url, Header: http.Header{"Host": {"a"}, "X-Key": {"hush"}}, Body: []byte("hush")}
		config := ForPods(Config{Direct: test.direct, Targets: []vegeta.Target{{Method: http.MethodPost, URL: "http://a/"}, safe}}, test.portScheme)
		if got := config.Targets[0]; fmt.Sprintf("%s %v %s", got.URL, got.Header, got.Body) != test.want || len(safe.Header) != 2 {
			t.Errorf("%+v: got %+v, and the load's headers are %v", test, got, safe.Header)
		}
	}
	if got := ForPods(Config{Targets: []vegeta.Target{{Method: http.MethodPost, URL: "http://a/"}}}, ""); got != nil {
		t.Errorf("got %+v for a load of POSTs, want no request", got)
	}
}

func TestConnectComesFromTheGivenPort(t *testing.T) {
	listen := func() (net.Listener, netip.AddrPort) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return listener, netip.MustParseAddrPort(listener.Addr().String())
	}
	server, to := listen()
	spare, from := listen()
	_ = spare.Close()
	if failure, valid := Connect(from.Port(), to, time.Second); failure != "" || !valid {
		t.Fatalf("got %q and %t, want a connection", failure, valid)
	}
	accepted, err := server.Accept()
	if err != nil || accepted.RemoteAddr().String() != from.String() {
		t.Fatalf("got %v and %v, want a connection from %s", accepted, err, from)
	}
	_, _ = accepted.Close(), server.Close()
	if failure, valid := Connect(0, to, time.Second); failure != recording.Refused || !valid {
		t.Errorf("got %q and %t from a closed port", failure, valid)
	}
}
