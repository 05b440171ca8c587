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
	"github.com/rollprobe/rollprobe/scenarios/internal/results"
)

const starting = "starting"

// target is a running probe of one workload. Its monitor calls Request, Condition and Recording.
type target struct {
	targetSpec
	metrics    *metrics.Target
	registerer prometheus.Registerer
	history    *history
	log        *slog.Logger
	condition  atomic.Pointer[probe.Condition]
	stop       context.CancelFunc
	stopped    chan struct{}
}

// start begins to probe w. If old is not nil, the new target waits for it to stop, and keeps its metrics.
func (e *Exporter) start(ctx context.Context, w targetSpec, old *target) *target {
	t := &target{
		targetSpec: w, metrics: metrics.NewTarget(), registerer: prometheus.WrapRegistererWith(w.id.Labels(), e.registry),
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
		t.log.Warn("The watch on the workload is disconnected; load goes on")
	case !before.Watching && now.Watching:
		t.log.Info("The watch on the workload has reconnected")
	}
	if now.Warning != before.Warning && now.Warning != "" {
		t.log.Warn("The workload may have trial settings from a tuning", "why", now.Warning)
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
	// Background drops are not logged: they recur every few seconds, and the metrics count them.
	switch {
	case kept.Rollout:
		t.log.Info("A rollout has ended", "verdict", r.Verdict, "summary", r.Summary, "causes", kept.Causes, "page", kept.Path())
	case kept.Causes != "background":
		t.log.Info("Requests were dropped between rollouts", "dropped", kept.Dropped, "causes", kept.Causes, "page", kept.Path())
	}
}

func analyze(file []byte) (*report.Report, error) {
	return results.Analyze(recording.Read(bytes.NewReader(file), int64(len(file))))
}

func (e *Exporter) drill(ctx context.Context, t *target) {
	for {
		select {
		case <-time.After(time.Until(e.schedule.Next(time.Now()))):
		case <-ctx.Done():
			return
		}
		// A reload waits for this target to stop, so the wait for another target's drill must be cancellable.
		if e.drilling.Acquire(ctx, 1) != nil {
			return
		}
		err := t.monitor.Drill(ctx)
		e.drilling.Release(1)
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
