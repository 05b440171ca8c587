package agent

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
)

// Fleet sends load through running agents, each taking an equal share.
type Fleet struct {
	config sender.Config
	epoch  time.Time
	links  []*link
}

func newFleet(links []*link, config sender.Config, epoch time.Time, sink sender.Sink) *Fleet {
	for i, l := range links {
		l.index, l.epoch, l.sink = i, epoch, sink
		l.synced, l.nudge = make(chan struct{}), make(chan struct{}, 1)
	}
	return &Fleet{config: config, epoch: epoch, links: links}
}

// SetPods tells the agents the workload's pods.
func (f *Fleet) SetPods(pods []podcheck.Pod) {
	for _, l := range f.links {
		l.change(func() { l.pods = &pods })
	}
}

// Run sends load until ctx ends, and returns when everything has been reported or an agent is lost.
func (f *Fleet) Run(ctx context.Context) error {
	draining, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	group, alive := errgroup.WithContext(draining)
	for _, l := range f.links {
		group.Go(func() error { return l.run(alive) })
	}
	for _, l := range f.links {
		select {
		case <-l.synced:
		case <-alive.Done():
			return group.Wait()
		case <-ctx.Done():
			giveUp(nil)
			_ = group.Wait() // no load was sent, so nothing is lost
			return nil
		}
	}

	startAt := time.Since(f.epoch) + pingEvery
	for i, l := range f.links {
		config := f.config
		config.Load.Shard, config.Load.Shards = i, len(f.links)
		config.Check = config.Check && i == 0
		l.change(func() { l.config, l.startAt = &config, startAt })
	}
	defer context.AfterFunc(ctx, func() {
		for _, l := range f.links {
			l.change(func() { l.stop = true })
		}
		time.AfterFunc(f.config.Load.Timeout+abandonAfter, func() { giveUp(errors.New("an agent did not stop")) })
	})()
	return group.Wait()
}
