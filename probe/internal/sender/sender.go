// Package sender is everything that is done from where load is sent: the load itself, the direct
// checks of pods, and reading conntrack. It runs in the prober or in an agent.
package sender

import (
	"context"
	"net/netip"
	"sync"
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
	// Check allows connections straight to pods, and Ask whole requests.
	Check, Ask bool
	// Trace is the address whose connections to follow in conntrack, where that is permitted.
	Trace netip.AddrPort
	// Headless is the DNS name of the pods' headless Service, when load goes there.
	Headless string
}

// Source sends the load, from this process or from agents.
type Source interface {
	SetPods([]podcheck.Pod)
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
	client *load.Client

	mu   sync.Mutex
	pods []podcheck.Pod
	// checker is set by Run, so that a sender that never runs leaves nothing running.
	checker *podcheck.Checker
}

// New prepares a sender whose times count from epoch.
func New(config Config, epoch time.Time, sink Sink) (*Sender, error) {
	client, err := load.New(config.Load)
	if err != nil {
		return nil, err
	}
	client.Epoch, client.Facts = epoch, sink.Fact
	return &Sender{config: config, sink: sink, client: client}, nil
}

func (s *Sender) SetPods(pods []podcheck.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods = pods; s.checker != nil {
		s.checker.SetPods(pods)
	}
}

func (s *Sender) startChecks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checker = podcheck.New(s.client.Epoch, s.client.Check, s.sink.Fact)
	s.checker.SetPods(s.pods)
}

// Run sends load until ctx ends, and returns when everything has been reported.
func (s *Sender) Run(ctx context.Context) error {
	if s.config.Check {
		s.startChecks()
		defer s.checker.Close()
	}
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
	s.client.Run(ctx, s.config.Limit, func(r recording.Request) {
		s.sink.Request(r)
		if s.config.Check && s.config.Ask && r.Dropped() && r.Stage == recording.Answered {
			s.checker.SawBadAnswer()
		}
		if software := s.client.Software(); software != "" {
			named.Do(func() { s.fact(recording.Fact{Sender: &recording.Sender{Index: r.Source, Software: software}}) })
		}
	})
	return nil
}

func (s *Sender) fact(fact recording.Fact) {
	fact.At = time.Since(s.client.Epoch)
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
