package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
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
	firstGood    atomic.Pointer[authorship]
	dials        dialStats
}

type target struct {
	*origin
	transport
}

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

// identify records in r what is known of the pod at the other end of cn, and a dropped request's port.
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
	if r.Peer = cn.peer; r.Dropped() {
		r.Port = cn.sourcePort()
	}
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

const (
	// maxInFlight bounds memory and sockets when the target hangs.
	maxInFlight = 10_000
	// A request that is more than maxLag late is skipped, as catching up would make a burst.
	maxLag = time.Second
	// Waking up costs more than sending, so requests that are due within one tick are sent together.
	tick = 500 * time.Microsecond
	// After each batch of requests, the pacer waits for the responses that have arrived to be read.
	batch = 64
	// Up to maxIdleWorkers goroutines wait for another request, which saves growing a new stack.
	maxIdleWorkers = 256
)

// Run sends load until ctx ends or, if limit is not 0, for that long. It then waits for the
// requests in flight. Every request that came due is reported once, from any goroutine.
func (c *Client) Run(ctx context.Context, limit time.Duration, report func(recording.Request)) {
	stalls := newStallDetector(c.config.Timeout)
	defer stalls.start(c.Epoch)()
	reclassified := func(r recording.Request) { report(stalls.reclassify(r)) }
	send := func(r recording.Request) { c.targets[r.Target].send(r, reclassified) }
	workers := &workerPool{do: send, limit: c.inFlightLimit, queue: make(chan recording.Request)}
	barrier := newNetpollBarrier()
	defer barrier.close()

	timer, started := time.NewTimer(0), 0
	var woke time.Duration
	for r := range c.schedule(time.Since(c.Epoch), limit) {
		stalls.expect(r.Due)
		now := time.Since(c.Epoch)
		if r.Due > now {
			sleep(ctx, timer, max(r.Due, woke+tick)-now)
			now = time.Since(c.Epoch)
			woke = now
		}
		if ctx.Err() != nil {
			break
		}
		stalls.late(now, now-r.Due)
		switch {
		case now-r.Due > maxLag:
			report(unsent(r, recording.ProberStalled))
		case !workers.start(r):
			report(unsent(r, tooManyInFlight))
		default:
			if started++; started%batch == 0 {
				barrier.wait()
			}
		}
	}

	stalls.expect(never)
	workers.finish()
	for _, t := range c.targets {
		t.close()
	}
}

// schedule yields this shard's requests, with the time at which each is due.
func (c *Client) schedule(began, limit time.Duration) iter.Seq[recording.Request] {
	pacer := vegeta.ConstantPacer{Freq: 1, Per: time.Duration(math.Round(float64(time.Second) / c.config.Rate))}
	lanes := uint64(len(c.config.Lanes))
	return func(yield func(recording.Request) bool) {
		for n := uint64(0); ; n++ {
			seq := n*uint64(c.config.Shards) + uint64(c.config.Shard)
			next, _ := pacer.Pace(0, seq)
			offset := next - pacer.Per
			if limit > 0 && offset+pacer.Per/2 >= limit && n > 0 || !yield(recording.Request{
				Seq: seq, Due: began + offset, Source: c.config.Shard,
				Lane: c.config.Lanes[n%lanes], Target: int(n / lanes % uint64(len(c.targets))),
			}) {
				return
			}
		}
	}
}

func unsent(r recording.Request, why string) recording.Request {
	r.Start, r.End, r.Error, r.Unsent = r.Due, r.Due, why, true
	return r
}

func sleep(ctx context.Context, timer *time.Timer, wait time.Duration) bool {
	if wait > 0 {
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// workerPool gives each request in flight a goroutine of its own.
type workerPool struct {
	do         func(recording.Request)
	limit      int
	queue      chan recording.Request
	busy, idle atomic.Int64
	workers    sync.WaitGroup
}

// start never waits. It reports false when the limit is reached.
func (p *workerPool) start(r recording.Request) bool {
	if p.busy.Load() >= int64(p.limit) {
		return false
	}
	p.busy.Add(1)
	select {
	case p.queue <- r:
	default:
		p.workers.Add(1)
		go p.work(r)
	}
	return true
}

func (p *workerPool) work(r recording.Request) {
	defer p.workers.Done()
	for more := true; more; p.idle.Add(-1) {
		p.do(r)
		p.busy.Add(-1)
		if more = p.idle.Add(1) <= maxIdleWorkers; more {
			r, more = <-p.queue
		}
	}
}

func (p *workerPool) finish() {
	close(p.queue)
	p.workers.Wait()
}
