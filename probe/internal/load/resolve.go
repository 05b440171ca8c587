package load

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// resolveEvery limits DNS lookups, but still follows a record that changes during a rollout.
	resolveEvery = time.Second
	// refreshWait is how long requests wait for a new lookup before they use the addresses of the last.
	refreshWait = 100 * time.Millisecond
)

type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

func LookupDNS(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

type addressCache struct {
	mu        sync.Mutex
	addresses []netip.Addr
	// refreshed is when the latest lookup began, and refreshing is closed when that has ended.
	refreshed  time.Time
	refreshing chan struct{}
	turn       int
	noted      sync.Once
}

// pick takes the host's addresses in turn. Go's dialer would try the next one after a failure,
// which is a hidden retry.
func (c *Client) pick(o *origin, deadline time.Time) (netip.AddrPort, error) {
	if address, err := netip.ParseAddr(o.host); err == nil {
		return netip.AddrPortFrom(address, o.port), nil
	}
	c.refresh(o)
	address, known := o.cache.next()
	// The sender's resolver is not under test, so a lookup must fail twice to be a drop.
	for triesLeft := time.Duration(2); !known; triesLeft-- {
		if err := c.resolve(o, time.Until(deadline)/max(1, triesLeft)); err != nil && triesLeft <= 1 {
			return netip.AddrPort{}, err
		}
		address, known = o.cache.next()
	}
	return netip.AddrPortFrom(address, o.port), nil
}

func (a *addressCache) next() (netip.Addr, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.addresses) == 0 {
		return netip.Addr{}, false
	}
	a.turn++
	return a.addresses[a.turn%len(a.addresses)], true
}

// refresh repeats the lookup when the addresses are old. A slow resolver delays requests by refreshWait at most.
func (c *Client) refresh(o *origin) {
	cache := &o.cache
	cache.mu.Lock()
	if len(cache.addresses) > 0 && time.Since(cache.refreshed) > resolveEvery {
		done := make(chan struct{})
		cache.refreshed, cache.refreshing = time.Now(), done
		go func() {
			defer close(done)
			if err := c.resolve(o, c.config.Timeout); err != nil && !isNoSuchHost(err) && c.Facts != nil {
				cache.noted.Do(func() {
					c.Facts(recording.Fact{At: time.Since(c.Epoch), Note: &recording.Note{
						Text: "The sender's DNS server did not always answer for " + o.host + ", so load went on to its last known addresses.",
					}})
				})
			}
		}()
	}
	refreshing, wait := cache.refreshing, refreshWait-time.Since(cache.refreshed)
	cache.mu.Unlock()
	if refreshing != nil && wait > 0 {
		select {
		case <-refreshing:
		case <-time.After(wait):
		}
	}
}

func isNoSuchHost(err error) bool {
	dns, is := errors.AsType[*net.DNSError](err)
	return is && dns.IsNotFound
}

// resolve keeps the known addresses if the resolver fails, and forgets them if it says that the name has none.
func (c *Client) resolve(o *origin, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	found, err := c.Lookup(ctx, o.host)
	if err != nil && !isNoSuchHost(err) {
		return err
	}
	addresses := inFamily(c.config.Family, found)
	if err == nil && len(addresses) == 0 {
		err = &net.DNSError{Err: strings.Join(strings.Fields("no "+c.config.Family+" address"), " "), Name: o.host, IsNotFound: true}
	}
	o.cache.mu.Lock()
	defer o.cache.mu.Unlock()
	if len(o.cache.addresses) == 0 {
		o.cache.refreshed = time.Now()
	}
	o.cache.addresses = addresses
	return err
}

// inFamily prefers IPv4 when no family is asked for, as many machines resolve IPv6 addresses that they cannot reach.
func inFamily(family string, found []netip.Addr) []netip.Addr {
	addresses := make([]netip.Addr, len(found))
	for i, address := range found {
		addresses[i] = address.Unmap()
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	wantV6 := family == "IPv6" || family == "" && !slices.ContainsFunc(addresses, netip.Addr.Is4)
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool { return address.Is4() == wantV6 })
}
