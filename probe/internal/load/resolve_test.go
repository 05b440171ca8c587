package load

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var loopback = []netip.Addr{netip.MustParseAddr("127.0.0.1")}

// byName returns a client that reaches a loopback server by a host name, and a function that expires its DNS cache.
func byName(t *testing.T, lookup Lookup) (*Client, func()) {
	client := newClient(t, configFor("http://"+strings.Replace(serveTCP(t, respondWith(okResponse)), "127.0.0.1", "web.test", 1)))
	client.Lookup = lookup
	return client, func() {
		cache := &client.targets[0].cache
		cache.mu.Lock()
		defer cache.mu.Unlock()
		cache.refreshed = time.Time{}
	}
}

func TestOneFailedLookupIsNoDrop(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]*net.DNSError{
		"SERVFAIL": {Err: "server misbehaving", IsTemporary: true}, "NXDOMAIN": {Err: "no such host", IsNotFound: true},
	} {
		for _, failing := range []int32{1, 2} {
			var lookups atomic.Int32
			client, age := byName(t, func(context.Context, string) ([]netip.Addr, error) {
				if lookups.Add(1) == failing {
					return nil, failure
				}
				return loopback, nil
			})
			for range 3 {
				if got := sendOne(client); got.Error != "" {
					t.Errorf("%s on lookup %d: got %+v, want no drop", name, failing, got)
				}
				age()
			}
		}
	}
}

func TestResolverThatHangsIsNotedAndDropsNothing(t *testing.T) {
	t.Parallel()
	var lookups atomic.Int32
	giveUp := make(chan struct{})
	client, age := byName(t, func(context.Context, string) ([]netip.Addr, error) {
		if lookups.Add(1) == 1 {
			return loopback, nil
		}
		<-giveUp
		return nil, &net.DNSError{Err: "i/o timeout", IsTimeout: true}
	})
	var facts log[recording.Fact]
	client.Facts = exceptSender(facts.add)
	for range 3 {
		if got := sendOne(client); got.Error != "" {
			t.Errorf("got %+v, want no drop", got)
		}
		age()
	}
	close(giveUp)
	eventually(t, "a note on the resolver", func() bool { return len(facts.all()) == 1 && facts.all()[0].Note != nil })
}

// A headless Service with no ready pod has no record, and its clients fail.
func TestRecordThatIsGoneIsADrop(t *testing.T) {
	t.Parallel()
	var gone atomic.Bool
	client, age := byName(t, func(context.Context, string) ([]netip.Addr, error) {
		if gone.Load() {
			return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
		}
		return loopback, nil
	})
	sendOne(client)
	gone.Store(true)
	age()
	eventually(t, "a dns drop", func() bool { return sendOne(client).Error == recording.DNS })
}

func TestFamilyChoosesAmongTheAddressesOfAName(t *testing.T) {
	t.Parallel()
	for family, want := range map[string]string{"": "127.0.0.1", "IPv4": "127.0.0.1", "IPv6": "::1"} {
		client, _ := byName(t, func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.IPv6Loopback(), loopback[0]}, nil
		})
		client.config.Family = family
		if got, err := client.pick(client.targets[0].origin, time.Now().Add(time.Minute)); err != nil || got.Addr().String() != want {
			t.Errorf("family %q: got %s, %v, want %s", family, got, err, want)
		}
	}
	client, _ := byName(t, func(context.Context, string) ([]netip.Addr, error) { return loopback, nil })
	client.config.Family = "IPv6"
	if got := sendOne(client); got.Detail != "lookup web.test: no IPv6 address" {
		t.Errorf("got %+v, want no request over IPv4", got)
	}
}
