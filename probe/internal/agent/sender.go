package agent

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
)

// witnessIndex is the recording.Sender index of an agent that sends no load. No request has it as its source.
const witnessIndex = -1

// Sender sends load through running agents, each taking an equal share.
type Sender struct {
	config  sender.Config
	epoch   time.Time
	remotes []*remote
}

func newSender(remotes []*remote, config sender.Config, epoch time.Time, sink sender.Sink) *Sender {
	for i, a := range remotes {
		a.index, a.epoch, a.sink = i, epoch, sink
		if config.NoLoad {
			a.index, a.node = witnessIndex, ""
		}
		a.clockSynced, a.wake = make(chan struct{}), make(chan struct{}, 1)
	}
	return &Sender{config: config, epoch: epoch, remotes: remotes}
}

func (s *Sender) SetPods(pods []podcheck.Pod) {
	for _, a := range s.remotes {
		a.change(func() { a.pods = &pods })
	}
}

// Follow passes status to the first agent, which alone makes checks. Unless it is urgent, it goes with the next ping.
func (s *Sender) Follow(status podcheck.Status) {
	a := s.remotes[0]
	a.mu.Lock()
	urgent := status.Open != a.status.Open || status.Dropped != a.status.Dropped
	a.status = status
	a.mu.Unlock()
	if urgent {
		a.change(func() {})
	}
}

// Run sends load until ctx ends, and returns when everything has been reported or an agent is lost.
func (s *Sender) Run(ctx context.Context) error {
	draining, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	group, alive := errgroup.WithContext(draining)
	for _, a := range s.remotes {
		group.Go(func() error { return a.run(alive) })
	}
	for _, a := range s.remotes {
		select {
		case <-a.clockSynced:
		case <-alive.Done():
			return group.Wait()
		case <-ctx.Done():
			giveUp(nil)
			_ = group.Wait() // no load was sent, so nothing is lost
			return nil
		}
	}

	startAt := time.Since(s.epoch) + pingEvery
	for i, a := range s.remotes {
		config := s.config
		config.Load.Shard, config.Load.Shards = i, len(s.remotes)
		if i > 0 {
			config.Check, config.Lanes = false, sender.Lanes{}
		}
		a.change(func() { a.config, a.startAt = &config, startAt })
	}
	patience := abandonAfter
	if s.config.NoLoad {
		patience = time.Second // its last checks are not worth a long wait
	}
	defer context.AfterFunc(ctx, func() {
		for _, a := range s.remotes {
			a.change(func() { a.stop = true })
		}
		time.AfterFunc(s.config.Load.Timeout+patience, func() { giveUp(errors.New("an agent did not stop")) })
	})()
	return group.Wait()
}
