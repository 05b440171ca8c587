package exporter

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/scenarios"
	"github.com/rollprobe/rollprobe/scenarios/internal/metrics"
)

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
