package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/recorder"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const pollEvery = 50 * time.Millisecond

type Progress struct {
	// Phase is a rollout phase, or one of "prepare", "load" and "finish".
	Phase         string
	Elapsed       time.Duration
	Sent, Dropped int
	// Old and New count the pods that are not stopping.
	Old, New, NewReady, Stopping int
	// Waiting says what the run waits for.
	Waiting string
}

// session is the load and its recording: all that a run and Load have in common.
type session struct {
	// script is the FastCGI script, for the error when the server does not have it.
	script   string
	epoch    time.Time
	recorder *recorder.Recorder
	progress func(Progress)

	source   sender.Source
	stopLoad context.CancelFunc
	// ended is closed when the source has returned, and lost is its error.
	ended chan struct{}
	lost  error
}

func newSession(o options.Options, header recording.Header, progress func(Progress)) (*session, error) {
	s := &session{script: cmp.Or(o.Script, "by that name"), epoch: time.Now(), progress: progress, ended: make(chan struct{})}
	header.Started = s.epoch.UTC()
	var err error
	s.recorder, err = recorder.New(header, o.Resolve(o.Record))
	return s, err
}

// StartLoad returns at once. Load goes on until the run is finished.
func (s *session) StartLoad(ctx context.Context) *recording.End {
	ctx, s.stopLoad = context.WithCancel(ctx)
	go func() {
		s.lost = s.source.Run(ctx)
		close(s.ended)
	}()
	return nil
}

// pause reports progress and waits a moment. It returns an End when the run cannot go on.
func (s *session) pause(ctx context.Context, p Progress) *recording.End {
	s.report(p)
	select {
	case <-time.After(pollEvery):
	case <-ctx.Done():
	case <-s.ended:
		if s.lost != nil {
			return &recording.End{Abort: recording.AgentLost, Message: s.lost.Error()}
		}
		if ctx.Err() == nil {
			return &recording.End{}
		}
	}
	if ctx.Err() != nil {
		return &recording.End{Abort: recording.Interrupted}
	}
	return nil
}

func (s *session) report(p Progress) {
	counts := s.recorder.Counts()
	p.Elapsed, p.Sent, p.Dropped = time.Since(s.epoch), counts.OK+counts.Dropped, counts.Dropped
	s.progress(p)
}

// drain stops the load and waits for the requests in flight. If an agent is lost meanwhile, it changes end.
func (s *session) drain(end *recording.End) {
	if s.stopLoad == nil {
		return
	}
	s.stopLoad()
	s.report(Progress{Phase: "finish", Waiting: "waiting for the requests in flight"})
	if <-s.ended; s.lost != nil && end.Abort == "" {
		*end = recording.End{Abort: recording.AgentLost, Message: s.lost.Error()}
	}
}

func (s *session) Record(fact recording.Fact) {
	fact.At = time.Since(s.epoch)
	s.recorder.Fact(fact)
}

func (s *session) note(texts ...string) {
	for _, text := range texts {
		s.Record(recording.Fact{Note: &recording.Note{Text: text}})
	}
}

// wrongScript reports whether every request failed for a missing FastCGI script, which is a mistake in the flags.
func (s *session) wrongScript() bool {
	counts := s.recorder.Counts()
	return counts.NoScript > 0 && counts.NoScript == counts.Dropped && counts.OK == 0
}

func (s *session) finish(end recording.End) (*recording.Recording, error) {
	rec, err := s.recorder.Finish(time.Since(s.epoch), end)
	if err == nil && s.wrongScript() {
		return nil, errors.Join(rec.Close(), fmt.Errorf(
			"the FastCGI server has no script %s that it may run: pass --script with its path inside the container", s.script))
	}
	return rec, err
}

// abandon closes the recording of a run that could not start, and returns why.
func (s *session) abandon(cause error) error {
	if rec, err := s.recorder.Finish(time.Since(s.epoch), recording.End{Abort: recording.ClusterLost, Message: cause.Error()}); err == nil {
		_ = rec.Close()
	}
	return cause
}

func Load(ctx context.Context, in *plan.Inputs, version string, progress func(Progress)) (*recording.Recording, error) {
	if in.Requests.URL == nil {
		return nil, errors.New("there is nowhere to send load: give a URL, or --targets")
	}
	config, err := in.Requests.Config(requests.Destination{})
	if err != nil {
		return nil, err
	}
	config.PodHeader = in.Options.PodHeader // the only evidence that needs no cluster
	s, err := newSession(in.Options, in.Header(config, version), progress)
	if err != nil {
		return nil, err
	}
	if s.source, err = sender.New(sender.Config{Load: config, Limit: in.Options.Duration}, s.epoch, s.recorder); err != nil {
		return nil, s.abandon(err)
	}
	end := s.StartLoad(ctx)
	for end == nil {
		if end = s.pause(ctx, Progress{Phase: "load"}); s.wrongScript() {
			end = &recording.End{Abort: recording.DeadBaseline}
		}
	}
	s.drain(end)
	return s.finish(*end)
}
