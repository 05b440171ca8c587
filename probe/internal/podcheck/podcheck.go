// Package podcheck connects straight to starting and stopping pods, to time when each
// started and stopped accepting connections. The Kubernetes API does not show those moments.
// It also has the control lanes, which check the Service and every live pod.
package podcheck

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	interval       = 25 * time.Millisecond
	connectTimeout = 250 * time.Millisecond
	maxPerSecond   = 400
	// A port that has given the same result for slowAfter is checked every slowInterval.
	slowAfter    = 30 * time.Second
	slowInterval = 250 * time.Millisecond
	// After this many checks with no reply, a stopping pod has lost its network, and any other pod is firewalled.
	silentLimit = 4
	heartbeat   = time.Second
)

type Pod struct {
	UID string
	IP  netip.Addr
	// Ports starts with the one that takes the Service's traffic.
	Ports           []int
	Ready, Stopping bool
}

func (p Pod) serving() bool { return p.Ready && !p.Stopping }

func (p Pod) address(port int) netip.AddrPort { return netip.AddrPortFrom(p.IP, uint16(port)) }

// Dial makes one check of address. It returns the error's name,
// and false when the check itself failed.
type Dial func(address netip.AddrPort, connectTimeout time.Duration) (string, bool)

type Checker struct {
	epoch   time.Time
	dial    Dial
	report  func(recording.Fact)
	limiter *rate.Limiter

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	mu      sync.Mutex
	pods    map[string]Pod
	changed chan struct{}
	// closed has the pods whose first port failed its latest check.
	closed map[string]bool
}

// New returns a checker that reports facts, timed from epoch, from any goroutine.
func New(epoch time.Time, dial Dial, report func(recording.Fact)) *Checker {
	c := &Checker{
		epoch: epoch, dial: dial, report: report,
		limiter: rate.NewLimiter(maxPerSecond, maxPerSecond/10), changed: make(chan struct{}), closed: map[string]bool{},
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *Checker) SetPods(pods []Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	known := c.pods
	c.pods = map[string]Pod{}
	for _, pod := range pods {
		c.pods[pod.UID] = pod
		if _, watched := known[pod.UID]; watched {
			continue
		}
		for _, port := range pod.Ports {
			c.running.Go(func() { c.watchPort(pod.UID, port) })
		}
	}
	maps.DeleteFunc(c.closed, func(uid string, _ bool) bool { return c.pods[uid].UID == "" })
	c.wake()
}

// Closed reports whether the port that takes the pod's traffic failed its latest check.
func (c *Checker) Closed(uid string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed[uid]
}

// Close stops checking, and returns when the last fact has been reported.
func (c *Checker) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
}

func (c *Checker) wake() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// await waits until due is true of the pod. It returns false if the pod is gone or the checker is closed.
func (c *Checker) await(uid string, due func(Pod) bool) (Pod, bool) {
	for {
		c.mu.Lock()
		pod, listed := c.pods[uid]
		changed := c.changed
		c.mu.Unlock()
		if !listed || c.ctx.Err() != nil {
			return pod, false
		}
		if due(pod) {
			return pod, c.limiter.Wait(c.ctx) == nil
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
		}
	}
}

func (c *Checker) check(pod Pod, port int) (recording.Fact, bool) {
	start := time.Since(c.epoch)
	failure, valid := c.dial(pod.address(port), connectTimeout)
	check := &recording.Check{Pod: pod.UID, Port: port, Took: time.Since(c.epoch) - start, Error: failure}
	if valid && port == pod.Ports[0] {
		c.mu.Lock()
		c.closed[pod.UID] = failure != ""
		c.mu.Unlock()
	}
	return recording.Fact{At: start, Check: check}, valid
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// watchPort connects to one port repeatedly, except while the pod is ready, accepting and not stopping.
func (c *Checker) watchPort(uid string, port int) {
	outcomes := deduplicator{report: c.report}
	defer outcomes.flush()
	accepting, silent := false, 0
	for {
		pod, listed := c.await(uid, func(pod Pod) bool { return !accepting || !pod.serving() })
		if !listed {
			return
		}
		fact, valid := c.check(pod, port)
		if valid {
			outcomes.add(fact)
			accepting = fact.Check.Error == ""
			if silent++; accepting || fact.Check.Error == recording.Refused {
				silent = 0
			}
		}
		switch {
		case silent >= silentLimit && pod.Stopping:
			return // its address may be given to another pod
		case silent >= silentLimit:
			pause(c.ctx, 10*slowInterval)
		case fact.At-outcomes.since > slowAfter && !pod.Stopping:
			pause(c.ctx, slowInterval)
		default:
			pause(c.ctx, interval)
		}
	}
}

// deduplicator reports the first and last of each series of equal outcomes, and one each heartbeat in between.
type deduplicator struct {
	report            func(recording.Fact)
	reported, pending *recording.Fact
	// since is when the current series began.
	since time.Duration
}

func (t *deduplicator) add(fact recording.Fact) {
	same := t.reported != nil && t.reported.Check.Error == fact.Check.Error
	if same && fact.At-t.reported.At < heartbeat {
		t.pending = &fact
		return
	}
	if !same {
		t.flush()
		t.since = fact.At
	}
	t.report(fact)
	t.reported, t.pending = &fact, nil
}

func (t *deduplicator) flush() {
	if t.pending != nil {
		t.report(*t.pending)
		t.pending = nil
	}
}
