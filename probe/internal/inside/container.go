package inside

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	whileStopping = 100 * time.Millisecond
	whileStarting = 500 * time.Millisecond
	whileDropping = time.Second
	// keepOpenEvery is under the 60 s after which many load balancers close an idle stream.
	keepOpenEvery = 30 * time.Second
	// answerLimit is generous, as nothing waits for a reading, and a container may be throttled.
	answerLimit = 15 * time.Second
	// cpuBurst is how far a shell may run ahead of its share of CPU.
	cpuBurst = 2 * time.Second
)

// container follows one run of a container, from the attachment to its end.
type container struct {
	view *View
	// pod is a UID.
	pod, name string
	exec      execFunc
	scope     scope
	// cpuShare is the share of a core that the readings may use.
	cpuShare float64
	// ports, unless it is nil, lists the only listeners that are the pod's.
	ports []int
	// sockets is nil if the pod's table is never read. It is read only while readSockets is set.
	sockets     *socketTable
	readSockets atomic.Bool
	// outlivedFrom, for a shell in an ephemeral container, is the time from which that may be killed alone.
	outlivedFrom atomic.Pointer[time.Time]

	// every is the time between readings, or 0 for none. A change is announced on changed.
	every   atomic.Int64
	changed chan struct{}
	// listed is cleared once the API no longer shows this run of the container.
	listed atomic.Bool
	// tried is set once the first attempt to attach is over, noShell if it found none, and done when follow has returned.
	tried, noShell, done atomic.Bool

	last recording.Inside
	// readAt is when the latest reading was asked for.
	readAt time.Time
}

func (c *container) setPace(every time.Duration) {
	if c.every.Swap(int64(every)) != int64(every) {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
}

// follow reads the container until it or ctx ends. It attaches again when the stream is lost.
func (c *container) follow(ctx context.Context) {
	defer c.done.Store(true)
	defer c.tried.Store(true)
	for pause := time.Second; c.listed.Load(); pause = min(2*pause, keepOpenEvery) {
		r, err := c.attach(ctx)
		if err == nil {
			err = c.keepReading(ctx, r)
			r.close()
		}
		switch {
		case ctx.Err() != nil:
			return
		case r != nil && killed(err):
			if from := c.outlivedFrom.Load(); from != nil && time.Now().After(*from) {
				c.record(recording.Inside{Problem: errEphemeralKilled.Error()})
			} else {
				c.record(recording.Inside{Stopped: true})
			}
			return
		}
		c.record(recording.Inside{Problem: redact.Text(err.Error())})
		c.noShell.Store(errors.Is(err, errNoShell))
		if c.tried.Store(true); errors.Is(err, errNoShell) || errors.Is(err, errSandbox) {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (c *container) attach(ctx context.Context) (*reader, error) {
	select {
	case c.view.attaching <- struct{}{}:
		defer func() { <-c.view.attaching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return openReader(ctx, c.exec, c.scope)
}

func (c *container) keepReading(ctx context.Context, r *reader) error {
	// paidUntil is when the CPU used so far will be within the share.
	var paidUntil time.Time
	for {
		before := r.cpu
		if err := c.read(ctx, r, c.readAt.Before(paidUntil)); err != nil {
			return err
		}
		c.tried.Store(true)
		if floor := time.Now().Add(-cpuBurst); paidUntil.Before(floor) {
			paidUntil = floor
		}
		paidUntil = paidUntil.Add(time.Duration(float64(r.cpu-before) / c.cpuShare))
		if err := c.awaitTurn(ctx, r, paidUntil); err != nil {
			return err
		}
	}
}

// read takes a reading. While the shell is over its share of CPU, the socket table gives way to the processes.
func (c *container) read(ctx context.Context, r *reader, overShare bool) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	asked := time.Now()
	reading, err := r.read(ctx)
	if err != nil {
		return err
	}
	if c.ports != nil {
		reading.Listeners = slices.DeleteFunc(reading.Listeners, func(l recording.Listener) bool { return !slices.Contains(c.ports, l.Port) })
	}
	c.record(reading)
	if c.readAt = asked; c.sockets != nil && c.readSockets.Load() {
		return c.sockets.read(ctx, c, r, overShare)
	}
	return nil
}

// awaitTurn returns when the next reading is due, which is not before earliest.
func (c *container) awaitTurn(ctx context.Context, r *reader, earliest time.Time) error {
	for {
		var due <-chan time.Time
		if every := time.Duration(c.every.Load()); every > 0 {
			due = time.After(max(time.Until(c.readAt.Add(every)), time.Until(earliest)))
		}
		select {
		case <-due:
			return nil
		case <-c.changed:
		case <-time.After(keepOpenEvery):
			r.send(":")
		case <-r.ended:
			return r.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// record records a reading if it differs from the one before.
func (c *container) record(reading recording.Inside) {
	reading.Pod, reading.Container = c.pod, c.name
	if reflect.DeepEqual(reading, c.last) {
		return
	}
	if c.last = reading; !c.readAt.IsZero() {
		reading.Since = c.readAt.Sub(c.view.Epoch)
	}
	c.view.Record(recording.Fact{Inside: &reading})
}
