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
	// maxClockLead is far more than clock drift could put an agent's times ahead of the prober's.
	maxClockLead = 24 * time.Hour
	// maxDrift is how fast two machines' monotonic clocks are taken to move apart, at worst.
	maxDrift = 100e-6
)

var (
	errFinished = errors.New("the agent has finished")
	errRefused  = errors.New("the agent cannot do the work")
)

// remote is the prober's side of one agent. It opens a new stream whenever one breaks.
type remote struct {
	index      int
	name, node string
	// attach runs one stream until it breaks or ctx ends.
	attach func(ctx context.Context, in io.Reader, out io.Writer) error
	// whyDead says why the agent will not come back, or returns nil if it may.
	whyDead     func(ctx context.Context) error
	giveUpAfter time.Duration

	epoch time.Time
	sink  sender.Sink
	// clockSynced is closed once the agent's clock is known. wake sends the next control message at once.
	clockSynced, wake chan struct{}

	mu         sync.Mutex
	clock      clock
	lastReply  time.Time
	have       int
	configured bool
	worstError time.Duration
	config     *sender.Config
	startAt    time.Duration
	pods       *[]podcheck.Pod
	status     podcheck.Status
	stop       bool
}

// change runs edit under mu, and sends the result to the agent at once.
func (a *remote) change(edit func()) {
	a.mu.Lock()
	edit()
	a.mu.Unlock()
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// run returns nil when the agent's last batch has arrived.
func (a *remote) run(ctx context.Context) error {
	a.lastReply = time.Now()
	for {
		err := a.stream(ctx)
		switch {
		case errors.Is(err, errFinished):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errBadStream), errors.Is(err, errRefused):
			return fmt.Errorf("agent %s: %w", a.name, err)
		case time.Since(a.lastReply) > a.giveUpAfter:
			return fmt.Errorf("agent %s could not be reached for %s: %w", a.name, a.giveUpAfter, err)
		}
		if err := a.whyDead(ctx); err != nil {
			return err
		}
		time.Sleep(pingEvery)
	}
}

func (a *remote) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdin, controls := io.Pipe()
	replies, stdout := io.Pipe()
	context.AfterFunc(ctx, func() {
		stdin.CloseWithError(io.EOF)
		stdout.CloseWithError(context.Cause(ctx))
	})
	go func() { cancel(errors.Join(errors.New("the stream ended"), a.attach(ctx, stdin, stdout))) }()
	go a.sendControls(ctx, json.NewEncoder(controls))

	silence := time.AfterFunc(2*silenceLimit, func() { cancel(errors.New("the stream went silent")) })
	defer silence.Stop()
	return receive(replies, func(r reply) error {
		silence.Reset(silenceLimit)
		return a.handleReply(r)
	})
}

func (a *remote) sendControls(ctx context.Context, out *json.Encoder) {
	var sent control
	for {
		a.mu.Lock()
		c := control{Have: a.have, Ping: time.Since(a.epoch), Status: a.status, Stop: a.stop}
		if a.config != nil && (sent.Config == nil || a.pods != sent.Pods) {
			c.Pods = a.pods
			// Never configure an agent twice: after a restart it would repeat request numbers.
			if sent.Config == nil && !a.configured {
				c.Config, c.StartAt = a.config, a.startAt-a.clock.offset
			}
			sent.Config, sent.Pods = a.config, a.pods
		}
		wait := pingEvery
		if a.clock.samples > 0 && a.clock.samples < syncSamples || a.stop {
			wait /= 10
		}
		a.mu.Unlock()
		if out.Encode(c) != nil {
			return
		}
		select {
		case <-time.After(wait):
		case <-a.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (a *remote) handleReply(r reply) error {
	now := time.Since(a.epoch)
	a.mu.Lock()
	a.lastReply = time.Now()
	restarted := r.Number == 0 && a.configured && !r.Configured
	if r.Number == 0 {
		a.configured = a.configured || r.Configured
		if a.clock.observe(r.Ping, r.Now, now); a.clock.samples == syncSamples {
			close(a.clockSynced)
		}
	}
	have, offset, clockError := a.have, a.clock.offset, a.clock.errorAt(now)
	a.mu.Unlock()

	switch {
	case r.Protocol != Protocol:
		return fmt.Errorf("%w: its rollprobe is of another version; use an image with this version, or with a shell", errRefused)
	case r.Error != "":
		return fmt.Errorf("%w: %s", errRefused, r.Error)
	case r.Ping < 0 || r.Ping > now || r.Now < 0:
		return fmt.Errorf("%w: it answered a ping with impossible times", errBadStream)
	case restarted:
		return fmt.Errorf("%w: it was restarted", errRefused)
	case r.Number <= have:
		return nil
	case r.Number > have+1:
		return fmt.Errorf("%w: batch %d came after %d", errBadStream, r.Number, have)
	}
	if err := a.deliver(r.Batch, offset); err != nil {
		return fmt.Errorf("%w: %w", errBadStream, err)
	}
	if clockError > a.worstError+a.worstError/4 {
		a.worstError = clockError
		a.sink.Fact(recording.Fact{At: now, Sender: &recording.Sender{
			Index: a.index, Node: a.node, ClockError: clockError + clockError/4,
		}})
	}
	a.mu.Lock()
	a.have++
	a.mu.Unlock()
	if r.Last {
		return errFinished
	}
	return nil
}

// deliver converts a batch to the prober's clock, and passes it to the sink.
func (a *remote) deliver(data []byte, offset time.Duration) error {
	batch, err := recording.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	if batch.Length+offset > time.Since(a.epoch)+maxClockLead {
		return errors.New("a batch is from the future")
	}
	if !batch.Cut {
		return errors.New("a batch ends the recording")
	}
	for _, fact := range batch.Facts {
		fact.At = max(0, fact.At+offset)
		a.sink.Fact(fact)
	}
	return batch.EachRequest(func(r recording.Request) {
		r.Due, r.Start, r.End = max(0, r.Due+offset), max(0, r.Start+offset), max(0, r.End+offset)
		a.sink.Request(r)
	})
}

// clock converts an agent's time to the prober's, from the shortest recent ping. It uses no wall clock.
type clock struct {
	// offset is added to the agent's times. measured is when it was measured, on the prober's clock.
	offset, measured time.Duration
	halfTrip         time.Duration
	samples          int
}

// observe takes one ping: sent and back are on the prober's clock, and there is on the agent's.
func (c *clock) observe(sent, there, back time.Duration) {
	halfTrip := (back - sent) / 2
	if c.samples++; c.samples == 1 || halfTrip < c.errorAt(back) {
		c.offset, c.measured, c.halfTrip = sent+halfTrip-there, back, halfTrip
	}
}

// errorAt bounds the offset's error at the prober's time now.
func (c *clock) errorAt(now time.Duration) time.Duration {
	return c.halfTrip + time.Duration(maxDrift*float64(now-c.measured))
}
