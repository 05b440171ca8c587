package agent

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
)

// Sender sends load through running agents, each taking an equal share.
type Sender struct {
	config  sender.Config
	epoch   time.Time
	remotes []*remote
}

func newSender(remotes []*remote, config sender.Config, epoch time.Time, sink sender.Sink) *Sender {
	for i, a := range remotes {
		a.index, a.epoch, a.sink = i, epoch, sink
		a.clockSynced, a.wake = make(chan struct{}), make(chan struct{}, 1)
	}
	return &Sender{config: config, epoch: epoch, remotes: remotes}
}

func (s *Sender) SetPods(pods []podcheck.Pod) {
	for _, a := range s.remotes {
		a.change(func() { a.pods = &pods })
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
		config.Check = config.Check && i == 0
		a.change(func() { a.config, a.startAt = &config, startAt })
	}
	defer context.AfterFunc(ctx, func() {
		for _, a := range s.remotes {
			a.change(func() { a.stop = true })
		}
		time.AfterFunc(s.config.Load.Timeout+abandonAfter, func() { giveUp(errors.New("an agent did not stop")) })
	})()
	return group.Wait()
}
