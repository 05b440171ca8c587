// Package sender is everything that is done from where load is sent: the load itself, the direct
// checks of pods, the control lanes, and reading conntrack. It runs in the prober or in an agent.
package sender

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/natwatch"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Config is plain data, so that it can be sent to an agent.
type Config struct {
	Load load.Config
	// Limit ends the load, if it is not 0.
	Limit time.Duration
	// NoLoad is set for an agent that is only the witness.
	NoLoad bool
	// Check allows connections straight to pods.
	Check bool
	Lanes Lanes
	// Trace is the address whose connections to follow in conntrack, where that is permitted.
	Trace netip.AddrPort
	// Headless is the DNS name of the pods' headless Service, when load goes there.
	Headless string
}

// Source sends the load, from this process or from agents.
type Source interface {
	SetPods([]podcheck.Pod)
	// Follow tells the control lanes how the whole run stands.
	Follow(podcheck.Status)
	// Run returns when ctx has ended and every request is reported, or when the source is lost.
	Run(ctx context.Context) error
}

// Sink takes what happened, from any goroutine.
type Sink interface {
	Fact(recording.Fact)
	Request(recording.Request)
}

type Sender struct {
	config Config
	sink   Sink
	epoch  time.Time
	// client is nil with NoLoad.
	client *load.Client
	lanes  *podcheck.Lanes
	// opened is closed when the lanes may begin.
	opened chan struct{}

	mu     sync.Mutex
	pods   []podcheck.Pod
	status podcheck.Status
	// checker is set by Run, so that a sender that never runs leaves nothing running.
	checker *podcheck.Checker
}

// New prepares a sender whose times count from epoch.
func New(config Config, epoch time.Time, sink Sink) (*Sender, error) {
	s := &Sender{config: config, sink: sink, epoch: epoch, opened: make(chan struct{})}
	if !config.NoLoad {
		client, err := load.New(config.Load)
		if err != nil {
			return nil, err
		}
		s.client, client.Epoch, client.Facts = client, epoch, sink.Fact
	}
	if err := s.prepareLanes(); err != nil {
		return nil, err
	}
	return s, nil
}

// Run sends load until ctx ends, and returns when everything has been reported.
func (s *Sender) Run(ctx context.Context) error {
	if s.config.NoLoad {
		s.check(ctx)
		return nil
	}
	// The checks go on while the last requests are in flight.
	checking, stop := context.WithCancel(context.WithoutCancel(ctx))
	var checks sync.WaitGroup
	checks.Go(func() { s.check(checking) })
	defer checks.Wait()
	defer stop()
	if s.config.Trace.IsValid() {
		if tracer, err := natwatch.Start(s.config.Trace); err == nil {
			defer tracer.Close()
			s.client.Tracer = tracer
		}
	}
	if s.config.Headless != "" {
		s.resolveHeadless(ctx)
	}
	var named sync.Once
	var sent atomic.Int64
	s.client.Run(ctx, s.config.Limit, func(r recording.Request) {
		s.sink.Request(r)
		if !r.Unsent {
			s.lanes.SawRequests(int(sent.Add(1)))
		}
		if r.Dropped() {
			s.lanes.SawDrop()
		}
		if software := s.client.Software(); software != "" {
			named.Do(func() { s.fact(recording.Fact{Sender: &recording.Sender{Index: r.Source, Software: software}}) })
		}
	})
	return nil
}

func (s *Sender) fact(fact recording.Fact) {
	fact.At = time.Since(s.epoch)
	s.sink.Fact(fact)
}

// resolveHeadless falls back to the ready pods where cluster DNS is out of reach, as on a node.
func (s *Sender) resolveHeadless(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := load.LookupDNS(ctx, s.config.Headless); err == nil {
		return
	}
	s.fact(recording.Fact{Note: &recording.Note{Text: s.config.Headless + " does not resolve here, so load went to the " +
		"ready pods, as from a client that caches DNS for 1 s. A longer cache drops more."}})
	s.client.Lookup = func(context.Context, string) ([]netip.Addr, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		var addresses []netip.Addr
		for _, pod := range s.pods {
			if pod.Ready && !pod.Stopping {
				addresses = append(addresses, pod.IP)
			}
		}
		return addresses, nil
	}
}
