package load_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// This test changes the table of protocols, so it is not parallel.
func TestNewProtocolNeedsOnlyItsEntryInTheTable(t *testing.T) {
	address := load.AddEchoProtocol(t)
	for name, test := range map[string]struct {
		protocol, url, portScheme string
		notes                     int
	}{
		"by --protocol":         {protocol: "echo", portScheme: "http"},
		"by its alias":          {protocol: "rfc862", url: "http://web"},
		"by a URL":              {url: "parrot://web"},
		"by the Service's port": {portScheme: load.SchemeFor("rfc862", false, true), notes: 1},
	} {
		spec, err := requests.Read(options.Options{
			Protocol: test.protocol, URL: test.url, Rate: 100, ResponseTimeout: 20 * time.Second, ExpectBody: "SAY echo://web/hello",
		}, false)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		to := requests.Destination{Address: address, Host: "web", Scheme: test.portScheme}
		config, err := spec.Config(to)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		described, notes := spec.Describe(config), spec.Notes(config, to)
		if described.Protocol != "echo" || described.Connections != "reuse" || len(notes) != test.notes || !load.ChangesNothing(config.Targets[0]) {
			t.Errorf("%s: got %+v with notes %q, want safe echo requests on reused connections, and %d notes", name, described, notes, test.notes)
		}
		client, err := load.New(config)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var good atomic.Int32
		client.Run(t.Context(), 30*time.Millisecond, func(r recording.Request) {
			if !r.Dropped() {
				good.Add(1)
			}
		})
		if failure, valid := client.Check(netip.MustParseAddrPort(address), true, time.Minute); good.Load() != 3 || failure != "" || !valid {
			t.Errorf("%s: got %d good requests and %q from a direct check, want 3 and no error", name, good.Load(), failure)
		}
	}
	if _, err := requests.Read(options.Options{URL: "web"}, false); !strings.HasSuffix(fmt.Sprint(err), "wss://, echo:// or echos://") {
		t.Errorf("got %v, want the new schemes listed", err)
	}
	if plain, secure := load.PortOf(&url.URL{Scheme: "echo"}), load.PortOf(&url.URL{Scheme: "echos"}); plain != "7" || secure != "443" {
		t.Errorf("got the ports %s and %s, want 7 and 443", plain, secure)
	}
}

func TestSchemesKeepTheOrderOfTheHelp(t *testing.T) {
	if got, want := strings.Join(load.Schemes(), " "), "http https fastcgi h2 h2c grpc grpcs ws wss"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
