package exporter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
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

const (
	discoverEvery = 15 * time.Second
	// A selected workload that is deleted keeps its counters for forgetAfter, in case it is created again.
	forgetAfter = 10 * time.Minute
)

// targetSpec is a target as it was configured or discovered.
type targetSpec struct {
	id      metrics.Identity
	context string
	options probe.Options
	monitor *probe.Monitor
	// seen is when the selector last listed it.
	seen time.Time
}

// ReadFiles reads scenario files and folders with the exporter's defaults.
func ReadFiles(paths ...string) ([]*scenarios.Scenario, error) {
	all, err := scenarios.ReadWith(Default().Selected, paths...)
	for _, s := range all {
		switch {
		case len(s.Setup.Manifests) > 0:
			return nil, fmt.Errorf("%s: the exporter probes what is deployed already: drop manifests, and give its namespace", s.Source)
		case s.Workload == "":
			return nil, fmt.Errorf("%s: no workload is named: give one as KIND/NAME, such as deploy/web", s.Source)
		}
	}
	return all, err
}

func (e *Exporter) specOf(s *scenarios.Scenario) (targetSpec, error) {
	monitor, err := probe.NewMonitor(s.Cluster(e.Cluster), s.Options)
	if err != nil {
		return targetSpec{}, err
	}
	id := metrics.Identity{Namespace: monitor.Namespace, Workload: monitor.Workload, Scenario: s.Name}
	return targetSpec{id: id, context: s.Context, options: s.Options, monitor: monitor}, nil
}

func (e *Exporter) readNamed() (named []targetSpec, err error) {
	if e.Read == nil {
		return nil, nil
	}
	all, err := e.Read()
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		w, err := e.specOf(s)
		switch {
		case err != nil && s.Source != "":
			return nil, fmt.Errorf("%s: %w", s.Source, err)
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(named, func(other targetSpec) bool { return other.id == w.id }):
			named = append(named, w)
		}
	}
	return named, nil
}

// discover lists the selector's workloads. If the cluster does not answer, the last list stays.
func (e *Exporter) discover(ctx context.Context) error {
	if e.selection == nil {
		return nil
	}
	workloads, err := e.selection.Workloads(ctx)
	if err != nil {
		return err
	}
	for _, workload := range workloads {
		if e.selected[workload] == nil {
			s := e.Selected
			s.Workload = workload
			w, err := e.specOf(&s)
			if err != nil {
				return err
			}
			e.selected[workload] = &w
		}
		e.selected[workload].seen = time.Now()
	}
	maps.DeleteFunc(e.selected, func(_ string, f *targetSpec) bool {
		// A workload that is missing from two lists but can still be probed has lost its labels, so it is dropped at once.
		t, missing := e.targets[f.id], time.Since(f.seen)
		return missing > forgetAfter || missing > 3*discoverEvery/2 && t != nil && t.state().Problem == ""
	})
	return nil
}

// wanted lists the named targets, and the selected workloads that none of them covers.
func (e *Exporter) wanted() []targetSpec {
	all := slices.Clone(e.named)
	for _, workload := range slices.Sorted(maps.Keys(e.selected)) {
		w := *e.selected[workload]
		if !slices.ContainsFunc(e.named, func(named targetSpec) bool {
			return named.id.Namespace == w.id.Namespace && named.id.Workload == w.id.Workload
		}) {
			all = append(all, w)
		}
	}
	return all
}

// reconcile starts and stops targets. An unchanged target keeps running, and a changed one keeps its counters.
func (e *Exporter) reconcile(ctx context.Context, discovered bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.targets
	e.targets, e.discovered = map[metrics.Identity]*target{}, discovered
	for _, w := range e.wanted() {
		if old := before[w.id]; old != nil && old.context == w.context && reflect.DeepEqual(old.options, w.options) {
			e.targets[w.id] = old
		} else {
			e.targets[w.id] = e.start(ctx, w, old)
		}
		delete(before, w.id)
	}
	for _, old := range before {
		old.stop()
		old.registerer.Unregister(old.metrics)
		old.log.Info("No longer a target")
	}
}
