package exporter

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

const starting = "starting"

// target is a wanted one that is being probed. It is its monitor's observer.
type target struct {
	wanted
	metrics    *metrics.Target
	registerer prometheus.Registerer
	history    *history
	log        *slog.Logger
	condition  atomic.Pointer[probe.Condition]
	stop       context.CancelFunc
	stopped    chan struct{}
}

// start takes over from old, which may be nil.
func (e *Exporter) start(ctx context.Context, w wanted, old *target) *target {
	t := &target{
		wanted: w, metrics: metrics.NewTarget(), registerer: prometheus.WrapRegistererWith(w.id.Labels(), e.registry),
		history: e.history, log: e.Log.With("namespace", w.id.Namespace, "workload", w.id.Workload), stopped: make(chan struct{}),
	}
	if w.id.Scenario != "" {
		t.log = t.log.With("scenario", w.id.Scenario)
	}
	t.condition.Store(&probe.Condition{Problem: starting})
	if old != nil {
		old.stop()
		t.metrics = old.metrics
	} else {
		t.metrics.SetCondition(t.state(), w.options.Rate)
		if err := t.registerer.Register(t.metrics); err != nil {
			t.log.Error("Its metrics cannot be served", "why", err)
		}
	}
	ctx, t.stop = context.WithCancel(ctx)
	e.running.Go(func() {
		defer close(t.stopped)
		if old != nil {
			<-old.stopped
			t.metrics.SetCondition(t.state(), w.options.Rate)
		}
		var drills sync.WaitGroup
		if e.schedule != nil {
			drills.Go(func() { e.drill(ctx, t) })
		}
		t.monitor.Run(ctx, t)
		drills.Wait()
	})
	return t
}

func (t *target) remove() {
	t.stop()
	t.registerer.Unregister(t.metrics)
	t.log.Info("No longer a target")
}

func (t *target) state() probe.Condition { return *t.condition.Load() }

func (t *target) Request(phase string, request recording.Request) { t.metrics.Request(phase, request) }

func (t *target) Condition(now probe.Condition) {
	t.metrics.SetCondition(now, t.options.Rate)
	before := *t.condition.Swap(&now)
	switch {
	case now.Problem != "":
		if now.Problem != before.Problem {
			t.log.Warn("Not probing, and trying again", "why", now.Problem)
		}
		return
	case before.Problem != "":
		t.log.Info("Probing", "rate", t.options.Rate)
	case before.Watching && !now.Watching:
		t.log.Warn("The watch is cut; load goes on")
	case !before.Watching && now.Watching:
		t.log.Info("The watch is back")
	}
	if now.Warning != before.Warning && now.Warning != "" {
		t.log.Warn("Its settings may not be its own", "why", now.Warning)
	}
	if now.Rolling && !before.Rolling {
		t.log.Info("A rollout has begun")
	}
	if now.Stall != before.Stall && now.Stall != "" {
		t.log.Warn("The rollout is stalled", "reason", now.Stall)
	}
}

func (t *target) Recording(file []byte) {
	r, err := analyze(file)
	if err != nil {
		t.log.Error("A recording cannot be analysed", "why", err)
		return
	}
	kept := t.history.add(t.id, r, file)
	t.metrics.Report(r)
	// What fails at rest fails again every few seconds, and is in the metrics.
	switch {
	case kept.Rollout:
		t.log.Info("A rollout has ended", "verdict", r.Verdict, "summary", r.Summary, "causes", kept.Causes, "page", kept.Path())
	case kept.Causes != "background":
		t.log.Info("Requests were dropped between rollouts", "dropped", kept.Dropped, "causes", kept.Causes, "page", kept.Path())
	}
}

func analyze(file []byte) (*report.Report, error) {
	rec, err := recording.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	return report.Analyze(rec)
}

func (e *Exporter) drill(ctx context.Context, t *target) {
	for {
		select {
		case <-time.After(time.Until(e.schedule.Next(time.Now()))):
		case <-ctx.Done():
			return
		}
		// A target that a reload has stopped must not wait for another's drill: its successor waits for it.
		select {
		case e.drilling <- struct{}{}:
		case <-ctx.Done():
			return
		}
		err := t.monitor.Drill(ctx)
		<-e.drilling
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, probe.ErrNotAtRest):
			t.log.Warn("A drill was skipped", "why", err)
			t.metrics.Drill(metrics.DrillSkipped)
		case err != nil:
			t.log.Error("A drill failed", "why", err)
			t.metrics.Drill(metrics.DrillFailed)
		default:
			t.metrics.Drill(metrics.DrillDone)
		}
	}
}
