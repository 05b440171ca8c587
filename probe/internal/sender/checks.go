package sender

import (
	"context"
	"net/netip"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
)

// Lanes says which control lanes run.
type Lanes struct {
	// Service is the address for the Service lane.
	Service netip.AddrPort
	// Pods allows connections to ready pods, and Ask is the whole request for them. Both need Config.Check.
	Pods bool
	Ask  *load.Config
	// Endless is set for the exporter. Its lanes wait for no Status, and leave the Service alone between rollouts.
	Endless bool
}

func (l Lanes) Any() bool { return l.Service.IsValid() || l.Pods }

func connect(address netip.AddrPort, timeout time.Duration) (string, bool) {
	return load.Connect(0, address, timeout)
}

func (s *Sender) prepareLanes() error {
	config := s.config.Lanes
	s.lanes = &podcheck.Lanes{Epoch: s.epoch, Report: s.sink.Fact, Service: config.Service, OnlyInRollouts: config.Endless}
	if config.Service.IsValid() {
		s.lanes.ToService = load.Connect
	}
	if s.config.Check && config.Pods {
		s.lanes.Connect = connect
	}
	if s.Follow(podcheck.Status{Open: config.Endless}); !s.config.Check || config.Ask == nil {
		return nil
	}
	// A client of its own keeps the pods' answers out of what is recorded about the load's.
	client, err := load.New(*config.Ask)
	s.lanes.Proven = config.Ask.Direct && !s.config.NoLoad
	s.lanes.Ask = func(address netip.AddrPort, timeout time.Duration) (string, bool) {
		return client.Check(address, true, timeout)
	}
	return err
}

func (s *Sender) SetPods(pods []podcheck.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lanes.SetPods(pods)
	if s.pods = pods; s.checker != nil {
		s.checker.SetPods(pods)
	}
}

func (s *Sender) Follow(status podcheck.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if status.Open && !s.status.Open {
		s.status.Open = true
		close(s.opened)
	}
	if s.lanes.SawRequests(status.Sent); status.Dropped > s.status.Dropped {
		s.status.Dropped = status.Dropped
		s.lanes.SawDrop()
	}
}

// check makes all checks until ctx ends, and returns when they have been reported.
func (s *Sender) check(ctx context.Context) {
	isOpen := func() bool {
		select {
		case <-s.opened:
			return true
		case <-ctx.Done():
			return false
		}
	}
	// A witness may arrive while the pods' counters are being read, when even one connection to each would count as load.
	if s.config.NoLoad && !isOpen() {
		return
	}
	if s.config.Check {
		s.mu.Lock()
		s.checker = podcheck.New(s.epoch, connect, s.sink.Fact)
		s.checker.SetPods(s.pods)
		s.lanes.Closed = s.checker.Closed
		s.mu.Unlock()
		defer s.checker.Close()
	}
	if isOpen() {
		s.lanes.Run(ctx)
	}
	<-ctx.Done()
}
