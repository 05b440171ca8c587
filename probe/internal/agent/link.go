package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// syncSamples is how many round trips are timed before load starts.
	syncSamples = 10
	// furthestAhead is more than any drift of clocks can put an agent's times into the prober's future.
	furthestAhead = 24 * time.Hour
)

var (
	errFinished = errors.New("the agent has finished")
	errRefused  = errors.New("the agent cannot do the work")
)

// link is the prober's side of one agent, over as many streams as it takes.
type link struct {
	index      int
	name, node string
	// attach runs one stream until it breaks or ctx ends.
	attach func(ctx context.Context, in io.Reader, out io.Writer) error
	// dead says why the agent will not come back, or returns nil if it may.
	dead     func(ctx context.Context) error
	patience time.Duration

	epoch time.Time
	sink  sender.Sink
	// synced is closed once the clock is known, and nudge hurries the next order.
	synced, nudge chan struct{}

	mu    sync.Mutex
	clock clock
	heard time.Time
	have  int
	// configured is set once the agent has said that it has its work.
	configured bool
	worstError time.Duration
	config     *sender.Config
	startAt    time.Duration
	pods       *[]podcheck.Pod
	stop       bool
}

// change alters what the agent is to be told, and tells it at once.
func (l *link) change(edit func()) {
	l.mu.Lock()
	edit()
	l.mu.Unlock()
	select {
	case l.nudge <- struct{}{}:
	default:
	}
}

// run returns nil when the agent's last batch has arrived.
func (l *link) run(ctx context.Context) error {
	l.heard = time.Now()
	for {
		err := l.stream(ctx)
		switch {
		case errors.Is(err, errFinished):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errGarbled), errors.Is(err, errRefused):
			return fmt.Errorf("agent %s: %w", l.name, err)
		case time.Since(l.heard) > l.patience:
			return fmt.Errorf("agent %s could not be reached for %s: %w", l.name, l.patience, err)
		}
		if err := l.dead(ctx); err != nil {
			return err
		}
		time.Sleep(pingEvery)
	}
}

func (l *link) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdin, orders := io.Pipe()
	replies, stdout := io.Pipe()
	context.AfterFunc(ctx, func() {
		stdin.CloseWithError(io.EOF)
		stdout.CloseWithError(context.Cause(ctx))
	})
	go func() { cancel(errors.Join(errors.New("the stream ended"), l.attach(ctx, stdin, stdout))) }()
	go l.giveOrders(ctx, json.NewEncoder(orders))

	silence := time.AfterFunc(2*silenceLimit, func() { cancel(errors.New("the stream went silent")) })
	defer silence.Stop()
	return receive(replies, func(r reply) error {
		silence.Reset(silenceLimit)
		return l.take(r)
	})
}

func (l *link) giveOrders(ctx context.Context, out *json.Encoder) {
	var told order
	for {
		l.mu.Lock()
		o := order{Have: l.have, Ping: time.Since(l.epoch), Stop: l.stop}
		if l.config != nil && (told.Config == nil || l.pods != told.Pods) {
			o.Pods = l.pods
			// An agent that was restarted must not begin again: it would send every number twice.
			if told.Config == nil && !l.configured {
				o.Config, o.StartAt = l.config, l.startAt-l.clock.offset
			}
			told.Config, told.Pods = l.config, l.pods
		}
		wait := pingEvery
		if l.clock.samples > 0 && l.clock.samples < syncSamples || l.stop {
			wait /= 10
		}
		l.mu.Unlock()
		if out.Encode(o) != nil {
			return
		}
		select {
		case <-time.After(wait):
		case <-l.nudge:
		case <-ctx.Done():
			return
		}
	}
}

func (l *link) take(r reply) error {
	now := time.Since(l.epoch)
	l.mu.Lock()
	l.heard = time.Now()
	restarted := r.Number == 0 && l.configured && !r.Configured
	if r.Number == 0 {
		l.configured = l.configured || r.Configured
		if l.clock.observe(r.Ping, r.Now, now); l.clock.samples == syncSamples {
			close(l.synced)
		}
	}
	have, offset, clockError := l.have, l.clock.offset, l.clock.errorAt(now)
	l.mu.Unlock()

	switch {
	case r.Protocol != Protocol:
		return fmt.Errorf("%w: its rollprobe is of another version; use an image with this version, or with a shell", errRefused)
	case r.Error != "":
		return fmt.Errorf("%w: %s", errRefused, r.Error)
	case r.Ping < 0 || r.Ping > now || r.Now < 0:
		return fmt.Errorf("%w: it answered a ping with impossible times", errGarbled)
	case restarted:
		return fmt.Errorf("%w: it was restarted", errRefused)
	case r.Number <= have:
		return nil
	case r.Number > have+1:
		return fmt.Errorf("%w: batch %d came after %d", errGarbled, r.Number, have)
	}
	if err := l.deliver(r.Batch, offset); err != nil {
		return fmt.Errorf("%w: %w", errGarbled, err)
	}
	if clockError > l.worstError+l.worstError/4 {
		l.worstError = clockError
		l.sink.Fact(recording.Fact{At: now, Sender: &recording.Sender{
			Index: l.index, Node: l.node, ClockError: clockError + clockError/4,
		}})
	}
	l.mu.Lock()
	l.have++
	l.mu.Unlock()
	if r.Last {
		return errFinished
	}
	return nil
}

// deliver moves a batch onto the prober's clock.
func (l *link) deliver(data []byte, offset time.Duration) error {
	batch, err := recording.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	if batch.Length+offset > time.Since(l.epoch)+furthestAhead {
		return errors.New("a batch is from the future")
	}
	if !batch.Cut {
		return errors.New("a batch ends the recording")
	}
	for _, fact := range batch.Facts {
		fact.At = max(0, fact.At+offset)
		l.sink.Fact(fact)
	}
	return batch.EachRequest(func(r recording.Request) {
		r.Due, r.Start, r.End = max(0, r.Due+offset), max(0, r.Start+offset), max(0, r.End+offset)
		l.sink.Request(r)
	})
}
