// Package podcheck connects straight to starting and stopping pods, to time when each
// started and stopped accepting connections. The Kubernetes API does not show those moments.
package podcheck

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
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
	// Whole requests are sent every askInterval, and only for askFor after the load saw a bad response.
	askInterval = 100 * time.Millisecond
	askFor      = 2 * time.Second
	heartbeat   = time.Second
)

type Pod struct {
	UID string
	IP  netip.Addr
	// Ports starts with the one that takes the Service's traffic.
	Ports                []int
	New, Ready, Stopping bool
}

// Dial connects to address and, with ask, sends a request there. It returns the error's name,
// and false when the check itself failed.
type Dial func(address netip.AddrPort, ask bool, connectTimeout time.Duration) (string, bool)

type Checker struct {
	epoch    time.Time
	dial     Dial
	report   func(recording.Fact)
	limiter  *rate.Limiter
	askUntil atomic.Int64

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	mu      sync.Mutex
	pods    map[string]Pod
	changed chan struct{}
}

// New returns a checker that reports facts, timed from epoch, from any goroutine.
func New(epoch time.Time, dial Dial, report func(recording.Fact)) *Checker {
	c := &Checker{
		epoch: epoch, dial: dial, report: report,
		limiter: rate.NewLimiter(maxPerSecond, maxPerSecond/10), changed: make(chan struct{}),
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
		if len(pod.Ports) > 0 {
			c.running.Go(func() { c.sendRequests(pod.UID, pod.Ports[0]) })
		}
	}
	c.wake()
}

// SawBadAnswer makes the checker send whole requests for a while, to find the pod that responds badly.
func (c *Checker) SawBadAnswer() {
	now := time.Since(c.epoch)
	if time.Duration(c.askUntil.Swap(int64(now+askFor))) < now {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.wake()
	}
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

func (c *Checker) check(pod Pod, port int, ask bool) (recording.Fact, bool) {
	start := time.Since(c.epoch)
	failure, valid := c.dial(netip.AddrPortFrom(pod.IP, uint16(port)), ask, connectTimeout)
	return recording.Fact{At: start, Check: &recording.Check{
		Pod: pod.UID, Port: port, Took: time.Since(c.epoch) - start, Asked: ask, Error: failure,
	}}, valid
}

func (c *Checker) pause(length time.Duration) {
	select {
	case <-time.After(length):
	case <-c.ctx.Done():
	}
}

// watchPort connects to one port repeatedly, except while the pod is ready, accepting and not stopping.
func (c *Checker) watchPort(uid string, port int) {
	outcomes := deduplicator{report: c.report}
	defer outcomes.flush()
	accepting, silent := false, 0
	for {
		pod, listed := c.await(uid, func(pod Pod) bool { return !accepting || !pod.Ready || pod.Stopping })
		if !listed {
			return
		}
		fact, valid := c.check(pod, port, false)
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
			c.pause(10 * slowInterval)
		case fact.At-outcomes.since > slowAfter && !pod.Stopping:
			c.pause(slowInterval)
		default:
			c.pause(interval)
		}
	}
}

// sendRequests sends the load's own request to a new or stopping pod while the load sees bad responses.
func (c *Checker) sendRequests(uid string, port int) {
	for {
		pod, listed := c.await(uid, func(pod Pod) bool {
			return (pod.New || pod.Stopping) && time.Since(c.epoch) < time.Duration(c.askUntil.Load())
		})
		if !listed {
			return
		}
		if fact, valid := c.check(pod, port, true); valid {
			c.report(fact)
		}
		c.pause(askInterval)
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
