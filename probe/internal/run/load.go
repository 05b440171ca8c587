package run

import (
	"context"
	"errors"

	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Load sends load for --duration, with no cluster. version is rollprobe's.
func Load(ctx context.Context, in *plan.Inputs, version string, progress func(Progress)) (*recording.Recording, error) {
	if in.Requests.URL == nil {
		return nil, errors.New("there is nowhere to send load: give a URL, or --targets")
	}
	config, err := in.Requests.Config(requests.Destination{})
	if err != nil {
		return nil, err
	}
	s, err := newSession(in.Options, in.Header(config, version), progress)
	if err != nil {
		return nil, err
	}
	local, err := sender.New(sender.Config{Load: config, Limit: in.Options.Duration}, s.epoch, s.recorder)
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
