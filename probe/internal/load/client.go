package load

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Tracer learns where the kernel really sent a connection that was dialled at since.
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
	// Facts takes what is seen beside the requests, from any goroutine. It may be nil.
	Facts func(recording.Fact)

	config        Config
	targets       []target
	wantBody      []byte
	inFlightLimit int
	software      atomic.Pointer[string]
	// firstNames follows targets, with the header names of each one's first good answer.
	firstNames []atomic.Uint64
	redirected atomic.Bool
}

type target struct {
	*origin
	// One of exchange and carrier is set.
	exchange exchange
	carrier  carrier
	bodySize uint64
}

// New checks config and prepares its requests.
func New(config Config) (*Client, error) {
	c := &Client{Epoch: time.Now(), Lookup: LookupDNS, config: config, wantBody: []byte(config.ExpectBody), inFlightLimit: maxInFlight}
	c.config.Shards, c.config.encodings = max(1, config.Shards), map[encodingKey]any{}
	c.firstNames = make([]atomic.Uint64, len(config.Targets))
	origins := map[string]*origin{}
	for _, t := range config.Targets {
		address, err := url.Parse(t.URL)
		if err != nil {
			return nil, errors.Unwrap(err) // the outer error quotes the URL, with any password
		}
		if err := checkHeader(t.Header); err != nil {
			return nil, err
		}
		spoken, err := schemeOf(address)
		if err != nil {
			return nil, err
		}
		key := address.Scheme + address.Host + t.Header.Get("Host")
		if origins[key] == nil {
			if origins[key], err = c.newOrigin(address, t); err != nil {
				return nil, err
			}
		}
		prepared := target{origin: origins[key], bodySize: uint64(len(t.Body))}
		if spoken.carry != nil {
			prepared.carrier, err = spoken.carry(c, prepared.origin, t)
		} else {
			prepared.exchange, err = spoken.prepare(&c.config, t)
		}
		if err != nil {
			return nil, err
		}
		c.targets = append(c.targets, prepared)
	}
	laneRate := config.Rate / float64(c.config.Shards*len(config.Lanes)*len(origins))
	for _, o := range origins {
		o.pool = newPool(config.Backends, laneRate)
		if config.Protocol == "fastcgi" {
			// Each kept connection pins a worker, so open no more than the load needs.
			o.pool = newPool(0, 0)
		}
	}
	return c, nil
}

func (c *Client) newOrigin(address *url.URL, t vegeta.Target) (*origin, error) {
	host, port := address.Hostname(), PortOf(address)
	serverName := cmp.Or((&url.URL{Host: t.Header.Get("Host")}).Hostname(), host)
	var err error
	if c.config.Address != "" {
		if host, port, err = net.SplitHostPort(c.config.Address); err != nil {
			return nil, err
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return nil, fmt.Errorf("%q is not a port: use 1 to 65535", port)
	}
	o := &origin{host: host, port: uint16(number)}
	if schemes[address.Scheme].tls {
		o.tls, err = c.config.tlsConfig(serverName)
	}
	return o, err
}

// Software returns what the server called itself in X-Powered-By, if it has.
func (c *Client) Software() string {
	if name := c.software.Load(); name != nil {
		return *name
	}
	return ""
}

func (c *Client) noteSoftware(name string) {
	if name != "" && c.software.Load() == nil {
		c.software.Store(new(name))
	}
}

// send carries out r, and reports it before it tidies up the connection.
func (c *Client) send(r recording.Request, report func(recording.Request)) {
	t := c.targets[r.Target]
	if t.carrier != nil {
		t.carrier.send(r, report)
		return
	}
	start := time.Now()
	deadline := start.Add(c.config.Timeout)
	r.Start = max(r.Due, start.Sub(c.Epoch))
	pooled := r.Lane == recording.ReuseLane

	var link *conn
	var err error
	if pooled {
		link = t.pool.take()
	}
	if link == nil {
		link = &conn{opened: start}
		if link.remote, err = c.pick(t.origin, deadline); err == nil {
			err = link.connect(deadline, c.Tracer != nil)
		}
		if err == nil && pooled {
			t.pool.add(link)
		}
	}
	keep, sound := pooled && t.pool.keeps(link, start), false
	if err != nil {
		fail(&r, err)
	} else {
		var closing bool
		sound, closing = c.converse(&r, t, link, strconv.FormatUint(r.Seq, 10), keep, deadline)
		keep = keep && sound && !closing
	}
	r.End = max(r.Start, time.Since(c.Epoch))
	c.identify(&r, link)
	report(r)

	switch {
	case err != nil:
		return
	case keep:
		t.pool.put(link)
		return
	case pooled:
		t.pool.remove(link)
	}
	if sound {
		link.finish()
	} else {
		link.abort()
	}
}

// converse sends r on an open connection and judges the answer. It reports whether a whole
// answer came, and whether the server will close the connection.
func (c *Client) converse(r *recording.Request, t target, link *conn, seq string, keep bool,
	deadline time.Time) (sound, closing bool) {
	r.Stage, r.BytesOut = recording.Waiting, t.bodySize
	if r.Reused = link.requests > 0; r.Reused {
		r.ConnectionAge = time.Since(link.opened)
	}
	link.requests++
	err := link.tcp.SetDeadline(deadline)
	if err == nil && !r.Reused {
		err = link.handshake(t.tls)
	}
	if err != nil {
		fail(r, err)
		return false, true
	}

	body := &link.body
	*body = bodySearch{want: c.wantBody}
	got, err := t.exchange(link, seq, keep, body)
	r.Status, r.BytesIn, r.Pod = got.status, body.size, got.pod
	c.noteSoftware(got.software)
	if err != nil {
		if link.received > 0 {
			r.Stage = recording.Reading
		}
		if errors.Is(link.fetchErr, io.EOF) && link.sendErr != nil {
			link.fetchErr = link.sendErr // the write took the reset, and left the read only an end
		}
		fail(r, cmp.Or(link.fetchErr, err))
		return false, true
	}
	r.Stage = recording.Answered
	switch {
	case !c.config.expects(got.status):
		blame(r, badStatus(got.status, got.detail))
	case len(body.want) > 0 && !body.found:
		blame(r, errBodyLacksText)
	case seq != "":
		c.noteForm(r, got.answerForm)
	}
	return true, got.closing || link.sendErr != nil
}

// identify adds what is known of the pod at the other end of link.
func (c *Client) identify(r *recording.Request, link *conn) {
	if c.config.Direct {
		link.pod = cmp.Or(r.Pod, link.pod)
		r.Pod = link.pod
	}
	if !r.Reused && link.remote.IsValid() {
		var peer netip.Addr
		if c.Tracer != nil {
			peer, r.StaleNAT = c.Tracer.Trace(link.local, link.remote, link.opened)
		} else if c.config.Direct && link.remote.Addr().String() != c.targets[r.Target].host {
			peer = link.remote.Addr() // a headless Service's name resolves to its pods
		}
		if peer.IsValid() {
			link.peer = peer.String()
		}
	}
	r.Peer = link.peer
}

// Check connects to address and, with ask, sends the first target's request there.
// It returns the error's name, and false when the fault was the prober's own.
func (c *Client) Check(address netip.AddrPort, ask bool, connectTimeout time.Duration) (string, bool) {
	var r recording.Request
	link := &conn{remote: address, opened: time.Now()}
	if err := link.connect(link.opened.Add(connectTimeout), false); err != nil {
		fail(&r, err)
		return r.Error, !r.Unsent
	}
	defer link.close()
	if t, deadline := c.targets[0], link.opened.Add(c.config.Timeout); ask && t.carrier != nil {
		t.carrier.ask(&r, link, deadline)
	} else if ask {
		c.converse(&r, t, link, "", false, deadline)
	}
	return r.Error, !r.Unsent
}
