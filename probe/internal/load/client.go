package load

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Tracer finds the pod to which the kernel's NAT sent a connection that was dialled at since.
type Tracer interface {
	Trace(local, remote netip.AddrPort, since time.Time) (peer netip.Addr, stale bool)
}

// Client sends single requests. Set its fields before first use.
type Client struct {
	// Epoch is the moment from which recorded times count.
	Epoch  time.Time
	Lookup Lookup
	// Tracer may be nil.
	Tracer Tracer
	// Facts receives events other than requests, from any goroutine. It may be nil.
	Facts func(recording.Fact)

	config        Config
	targets       []target
	origins       int
	encodings     map[encodingKey]any
	wantBody      []byte
	inFlightLimit int
	software      atomic.Pointer[string]
	// firstHeaders has, for each target, the header names of its first good response.
	firstHeaders []atomic.Uint64
	redirected   atomic.Bool
}

type target struct {
	*origin
	transport
}

// New checks config and prepares its requests.
func New(config Config) (*Client, error) {
	c := &Client{Epoch: time.Now(), Lookup: LookupDNS, config: config, wantBody: []byte(config.ExpectBody), inFlightLimit: maxInFlight}
	c.config.Shards, c.encodings = max(1, config.Shards), map[encodingKey]any{}
	c.firstHeaders = make([]atomic.Uint64, len(config.Targets))
	origins, protocols := map[[3]string]*origin{}, []*Protocol{}
	for _, t := range config.Targets {
		address, err := url.Parse(t.URL)
		if err != nil {
			return nil, errors.Unwrap(err) // the outer error quotes the URL, with any password
		}
		if err := CheckHeader(t.Header); err != nil {
			return nil, err
		}
		protocol := ProtocolOf(address.Scheme)
		if protocol.newTransport == nil {
			return nil, fmt.Errorf("cannot send %q requests: use %s", address.Scheme, strings.Join(slices.Sorted(slices.Values(Schemes())), ", "))
		}
		key := [3]string{address.Scheme, address.Host, t.Header.Get("Host")}
		if origins[key] == nil {
			if origins[key], err = c.newOrigin(address, t); err != nil {
				return nil, err
			}
		}
		c.targets, protocols = append(c.targets, target{origin: origins[key]}), append(protocols, protocol)
	}
	c.origins = len(origins)
	for i, protocol := range protocols {
		var err error
		if c.targets[i].transport, err = protocol.newTransport(c, c.targets[i].origin, config.Targets[i]); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Software returns the first X-Powered-By header that was seen, or "".
func (c *Client) Software() string { return ptr.Deref(c.software.Load(), "") }

func (c *Client) noteSoftware(name string) {
	if name != "" && c.software.Load() == nil {
		c.software.Store(new(name))
	}
}

// begin sets the start of r, and returns that time and the deadline.
func (c *Client) begin(r *recording.Request) (start, deadline time.Time) {
	start = time.Now()
	r.Start = max(r.Due, start.Sub(c.Epoch))
	return start, start.Add(c.config.Timeout)
}

// identify records in r what is known of the pod at the other end of cn.
func (c *Client) identify(r *recording.Request, cn *conn) {
	if c.config.Direct {
		cn.pod = cmp.Or(r.Pod, cn.pod)
		r.Pod = cn.pod
	}
	if !r.Reused && cn.remote.IsValid() {
		var peer netip.Addr
		if c.Tracer != nil {
			peer, r.StaleNAT = c.Tracer.Trace(cn.local, cn.remote, cn.opened)
		} else if c.config.Direct && cn.remote.Addr().String() != c.targets[r.Target].host {
			peer = cn.remote.Addr() // a headless Service's name resolves to its pods
		}
		if peer.IsValid() {
			cn.peer = peer.String()
		}
	}
	r.Peer = cn.peer
}

// Check connects to address and, with ask, sends the first target's request there.
// It returns the error's name, and false when the fault was the prober's own.
func (c *Client) Check(address netip.AddrPort, ask bool, connectTimeout time.Duration) (string, bool) {
	var r recording.Request
	cn := &conn{remote: address, opened: time.Now()}
	if err := cn.connect(cn.opened.Add(connectTimeout), false); err != nil {
		classify(&r, err)
		return r.Error, !r.Unsent
	}
	defer cn.close(false)
	if ask {
		c.targets[0].check(&r, cn, cn.opened.Add(c.config.Timeout))
	}
	return r.Error, !r.Unsent
}
