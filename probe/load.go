package probe

import (
	"context"
	"errors"

	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Load sends load to Options.URL or Options.Targets for Options.Duration, with no cluster.
// When ctx ends, it drains and returns the recording so far. progress may be nil.
func Load(ctx context.Context, o Options, progress func(Progress)) (*recording.Recording, error) {
	in, err := o.read()
	if err != nil {
		return nil, err
	}
	if in.requests.URL == nil {
		return nil, errors.New("there is nowhere to send load: give a URL, or --targets")
	}
	config, err := in.requests.Config(requests.Destination{})
	if err != nil {
		return nil, err
	}
	s, err := newSession(o, o.header(in.requests.Describe(config)), orSilent(progress))
	if err != nil {
		return nil, err
	}
	local, err := sender.New(sender.Config{Load: config, Limit: o.Duration}, s.epoch, s.recorder)
	if err != nil {
		return nil, s.abandon(err)
	}
	s.startLoad(ctx, local)
	var end *recording.End
	for end == nil {
		if end = s.pause(ctx, Progress{Phase: "load"}); s.wrongScript() {
			end = &recording.End{Abort: recording.DeadBaseline}
		}
	}
	s.drain(end)
	return s.finish(*end)
}
