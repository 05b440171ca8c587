package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const pollEvery = 50 * time.Millisecond

// Progress is where a run stands.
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

// version is set by the release build.
var version string

// Version returns rollprobe's version.
func Version() string {
	const module = "github.com/rollprobe/rollprobe"
	if info, found := debug.ReadBuildInfo(); found && version == "" {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	if version == "" {
		return "(devel)"
	}
	return version
}

func (o Options) header(described recording.Load) recording.Header {
	return recording.Header{Tool: Version(), Name: o.Name, Load: described, Budget: o.Budget}
}

// source sends load: this process, or agents.
type source interface {
	SetPods([]podcheck.Pod)
	// Run returns when ctx has ended and every request is reported, or when the source is lost.
	Run(ctx context.Context) error
}

// session is load in flight, and its recording.
type session struct {
	// script is named in the error for a wrong one.
	script   string
	epoch    time.Time
	recorder *recorder
	progress func(Progress)

	stopLoad context.CancelFunc
	// ended is closed when the source has returned, with lost if it failed.
	ended chan struct{}
	lost  error
}

func newSession(o Options, header recording.Header, progress func(Progress)) (*session, error) {
	s := &session{script: cmp.Or(o.Script, "by that name"), epoch: time.Now(), progress: progress, ended: make(chan struct{})}
	header.Started = s.epoch.UTC()
	var err error
	s.recorder, err = newRecorder(header, o.path(o.Record))
	return s, err
}

func orSilent(progress func(Progress)) func(Progress) {
	if progress == nil {
		return func(Progress) {}
	}
	return progress
}

func (s *session) startLoad(ctx context.Context, from source) {
	ctx, s.stopLoad = context.WithCancel(ctx)
	go func() {
		s.lost = from.Run(ctx)
		close(s.ended)
	}()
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
	counts := s.recorder.count()
	p.Elapsed, p.Sent, p.Dropped = time.Since(s.epoch), counts.ok+counts.dropped, counts.dropped
	s.progress(p)
}

// drain stops the load and waits for the requests in flight. A source that is lost meanwhile spoils the run.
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

func (s *session) note(text string) {
	s.recorder.Fact(recording.Fact{At: time.Since(s.epoch), Note: &recording.Note{Text: text}})
}

// wrongScript is a mistake in the flags, not a measurement.
func (s *session) wrongScript() bool {
	counts := s.recorder.count()
	return counts.noScript > 0 && counts.noScript == counts.dropped && counts.ok == 0
}

func (s *session) finish(end recording.End) (*recording.Recording, error) {
	rec, err := s.recorder.finish(time.Since(s.epoch), end)
	if err == nil && s.wrongScript() {
		return nil, errors.Join(rec.Close(), fmt.Errorf(
			"the FastCGI server has no script %s that it may run: pass --script with its path inside the container", s.script))
	}
	return rec, err
}

// abandon closes the recording of a run that could not start, and returns why.
func (s *session) abandon(cause error) error {
	if rec, err := s.recorder.finish(time.Since(s.epoch), recording.End{Abort: recording.ClusterLost, Message: cause.Error()}); err == nil {
		_ = rec.Close()
	}
	return cause
}
