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
	// A selected workload that is deleted keeps its counters for forgetAfter, in case it is made again.
	forgetAfter = 10 * time.Minute
)

// wanted is a target as it was asked for.
type wanted struct {
	id      metrics.Identity
	context string
	options probe.Options
	monitor *probe.Monitor
}

// found is a target that the selector gave.
type found struct {
	wanted
	seen time.Time
}

func (w wanted) sameAs(other wanted) bool {
	return w.context == other.context && reflect.DeepEqual(w.options, other.options)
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

func (e *Exporter) want(s *scenarios.Scenario) (wanted, error) {
	monitor, err := probe.NewMonitor(s.Cluster(e.Cluster), s.Options)
	if err != nil {
		return wanted{}, err
	}
	return wanted{metrics.Identity{Namespace: monitor.Namespace, Workload: monitor.Workload, Scenario: s.Name}, s.Context, s.Options, monitor}, nil
}

func (e *Exporter) readNamed() (named []wanted, err error) {
	if e.Read == nil {
		return nil, nil
	}
	all, err := e.Read()
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		w, err := e.want(s)
		if err != nil && s.Source != "" {
			err = fmt.Errorf("%s: %w", s.Source, err)
		}
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(named, func(other wanted) bool { return other.id == w.id }) {
			named = append(named, w)
		}
	}
	return named, nil
}

// discover leaves what it had found as it is when the cluster does not answer.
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
			w, err := e.want(&s)
			if err != nil {
				return err
			}
			e.selected[workload] = &found{wanted: w}
		}
		e.selected[workload].seen = time.Now()
	}
	maps.DeleteFunc(e.selected, func(_ string, f *found) bool {
		// One that two lists have missed and is still probed was not deleted: it has lost its labels.
		t, missing := e.targets[f.id], time.Since(f.seen)
		return missing > forgetAfter || missing > 3*discoverEvery/2 && t != nil && t.state().Problem == ""
	})
	return nil
}

// wanted lists the named targets, and the selected workloads that none of them covers.
func (e *Exporter) wanted() []wanted {
	all := slices.Clone(e.named)
	for _, workload := range slices.Sorted(maps.Keys(e.selected)) {
		w := e.selected[workload].wanted
		if !slices.ContainsFunc(e.named, func(named wanted) bool {
			return named.id.Namespace == w.id.Namespace && named.id.Workload == w.id.Workload
		}) {
			all = append(all, w)
		}
	}
	return all
}

// reconcile starts and stops targets. One that has not changed goes on undisturbed, and one that has keeps its counters.
func (e *Exporter) reconcile(ctx context.Context, whole bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.targets
	e.targets, e.started = map[metrics.Identity]*target{}, whole
	for _, w := range e.wanted() {
		if old := before[w.id]; old != nil && old.sameAs(w) {
			e.targets[w.id] = old
		} else {
			e.targets[w.id] = e.start(ctx, w, old)
		}
		delete(before, w.id)
	}
	for _, old := range before {
		old.remove()
	}
}
