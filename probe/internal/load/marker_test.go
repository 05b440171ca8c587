package load

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestOnlyTheLoadIsMarked(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	address := serveEveryProtocol(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.RequestURI + " " + r.UserAgent() })
	both, long := Marking{"run", true, true}, "/"+strings.Repeat("x", 300)
	for _, scheme := range []string{"http", "h2c", "ws", "grpc"} {
		for _, test := range []struct {
			marking           Marking
			path, agent, want string
		}{
			{Marking{}, "/", "", "/ rollprobe"},
			{Marking{"run", false, true}, "/?a=b", "", "/?a=b rollprobe run-42"},
			{both, "/?a=b", "", "/?a=b&rollprobe=run-42 rollprobe run-42"},
			{both, long, "mine", long + "?rollprobe=run-42 mine"},
		} {
			method := http.MethodGet
			if scheme == "grpc" {
				_, agent, _ := strings.Cut(test.want, " ")
				method, test.path, test.want = http.MethodPost, "/a.B/C", "/a.B/C "+agent
			}
			config := configFor(scheme + "://" + address + test.path)
			config.Marking, config.Targets[0].Method = test.marking, method
			if test.agent != "" {
				config.Targets[0].Header.Set("User-Agent", test.agent)
			}
			client := newClient(t, config)
			client.targets[0].send(recording.Request{Seq: 42}, func(recording.Request) {})
			if got := <-seen; got != test.want {
				t.Errorf("%s: got %q, want %q", scheme, got, test.want)
			}
			client.Check(netip.MustParseAddrPort(address), true, time.Minute)
			if got := <-seen; strings.Contains(got, "run-") {
				t.Errorf("%s: a check is marked: %q", scheme, got)
			}
		}
	}
}
