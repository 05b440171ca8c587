package load

import (
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// sessionClient drives a sessionTransport with no pacer, so that a busy machine cannot change the outcome.
type sessionClient struct {
	*Client
	facts log[recording.Fact]
}

// newSessionClient keeps one connection in the reuse lane, unless adjust raises the rate.
func newSessionClient(t *testing.T, method, address string, adjust ...func(*Config)) *sessionClient {
	t.Helper()
	config := Config{
		Targets: []vegeta.Target{{Method: method, URL: address, Header: http.Header{}}},
		Rate:    1, Lanes: reuseLane, Timeout: 20 * time.Second, PodHeader: "X-Pod", Direct: true, Insecure: true,
	}
	for _, change := range adjust {
		change(&config)
	}
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	c := &sessionClient{Client: client}
	client.Facts = exceptSender(c.facts.add)
	t.Cleanup(client.targets[0].close)
	return c
}

func withBody(body string) func(*Config) { return func(c *Config) { c.Targets[0].Body = []byte(body) } }

func expecting(text string) func(*Config) { return func(c *Config) { c.ExpectBody = text } }

func shortTimeout(c *Config) { c.Timeout = 300 * time.Millisecond }

func (c *sessionClient) sendOn(lane recording.Lane) (got recording.Request) {
	c.targets[0].send(recording.Request{Seq: 7, Lane: lane}, func(r recording.Request) { got = r })
	return got
}

// want sends a request in the reuse lane, and checks its error.
func (c *sessionClient) want(t *testing.T, failure string) recording.Request {
	t.Helper()
	got := c.sendOn(recording.ReuseLane)
	if got.Error != failure {
		t.Fatalf("got %+v, want error %q", got, failure)
	}
	return got
}

func (c *sessionClient) start() <-chan recording.Request {
	result := make(chan recording.Request, 1)
	go func() { result <- c.sendOn(recording.ReuseLane) }()
	return result
}

// turnover closes the transport, and sums the turnover that it reported.
func (c *sessionClient) turnover() (sum recording.Turnover) {
	c.targets[0].close()
	for _, fact := range c.facts.all() {
		sum.Add(*fact.Turnover)
	}
	return sum
}

// sawGoAway reports whether an HTTP/2 connection has ended, without waiting for the next turnover fact.
func (c *sessionClient) sawGoAway() bool {
	c.targets[0].transport.(*sessionTransport[*h2Session]).turnover.flush()
	return len(c.facts.all()) > 0
}

func (c *sessionClient) check(t *testing.T) string {
	t.Helper()
	address, _ := url.Parse(c.config.Targets[0].URL)
	failure, valid := c.Check(netip.MustParseAddrPort(address.Host), true, c.config.Timeout)
	if !valid {
		t.Fatalf("the check failed with %s", failure)
	}
	return failure
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestPersistentSessionsAreAllUsedAndTemporaryOnesAreReplaced(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	uses := map[string]int{}
	_, address := serveH2(t, false, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		uses[r.RemoteAddr]++
	})
	c := newSessionClient(t, http.MethodGet, address, func(c *Config) { c.Rate, c.Backends = 100, 2 })
	eventually(t, "8 connections are in steady use, and temporary ones have been replaced", func() bool {
		c.want(t, "")
		mu.Lock()
		defer mu.Unlock()
		steady := 0
		for _, count := range uses {
			if count > 3 {
				steady++
			}
		}
		return steady >= 8 && len(uses) > 10
	})
	k := c.targets[0].transport.(*sessionTransport[*h2Session])
	if got := c.turnover(); got != (recording.Turnover{}) || len(k.sessions) > 0 || k.policy.persistent > 0 {
		t.Errorf("got %+v, %d sessions and %d persistent, want nothing left and nothing blamed on the server", got, len(k.sessions), k.policy.persistent)
	}
}

func TestTargetsAtOneOriginShareHTTP2Connections(t *testing.T) {
	t.Parallel()
	_, address := serveH2(t, false, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-Pod", r.URL.Path) })
	c := newSessionClient(t, http.MethodGet, address, func(c *Config) {
		c.Targets = append(c.Targets, vegeta.Target{Method: http.MethodGet, URL: address + "/second", Header: http.Header{}})
	})
	c.want(t, "")
	c.targets[1].send(recording.Request{Target: 1, Lane: recording.ReuseLane}, func(got recording.Request) {
		if !got.Reused || got.Pod != "/second" {
			t.Errorf("got %+v, want the second target's answer on the first's connection", got)
		}
	})
}
