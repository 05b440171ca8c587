package timeline

import (
	"maps"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Release is what changed from the trigger on, beside the pods.
type Release struct {
	// Before is the workload's status at the trigger.
	Before recording.Status
	// Replicas lists the counts that were asked for, from the one at the trigger on.
	Replicas []Step
	// Selectors are the Service's, and Autoscalers the states of the workload's, each from the one at the trigger on.
	Selectors   []map[string]string
	Autoscalers []recording.Autoscaler
	// TargetPorts are the Service's, likewise, and Retargeted is when the second was seen, or Never.
	TargetPorts []string
	Retargeted  time.Duration
}

func (r *Run) readRelease(facts []recording.Fact) {
	r.Retargeted = Never
	for _, fact := range facts {
		before := fact.At < r.Trigger || fact.Initial
		switch {
		case fact.Status != nil && (before || len(r.Replicas) == 0):
			r.Before, r.Replicas = *fact.Status, []Step{{fact.At, fact.Status.Desired}}
		case fact.Status != nil && fact.Status.Desired != r.Replicas[len(r.Replicas)-1].Count:
			r.Replicas = append(r.Replicas, Step{fact.At, fact.Status.Desired})
		case fact.Service != nil:
			r.Selectors = slices.CompactFunc(appendState(r.Selectors, fact.Service.Selector, before), maps.Equal)
			if r.TargetPorts = slices.Compact(appendState(r.TargetPorts, fact.Service.TargetPort, before)); len(r.TargetPorts) > 1 {
				r.Retargeted = min(r.Retargeted, fact.At)
			}
		case fact.Autoscaler != nil:
			r.Autoscalers = appendState(r.Autoscalers, *fact.Autoscaler, before)
		}
	}
}

// appendState keeps only the last of the states from before the trigger, and a bounded number after it.
func appendState[T any](states []T, state T, beforeTrigger bool) []T {
	if beforeTrigger {
		states = nil
	}
	const most = 16
	if len(states) == most {
		states = states[:most-1]
	}
	return append(states, state)
}

// ScaledDown returns the first step at which fewer replicas were asked for than at the trigger.
func (r *Release) ScaledDown() (Step, bool) {
	if i := slices.IndexFunc(r.Replicas, func(step Step) bool { return step.Count < r.Before.Desired }); i >= 0 {
		return r.Replicas[i], true
	}
	return Step{At: Never}, false
}

// Mismatch returns the keys of the Service's selector that told the old template's pods from the new one's.
func (r *Run) Mismatch() (keys []string) {
	for _, selector := range r.Selectors {
		for key, value := range selector {
			if r.Before.Labels != nil && (r.Before.Labels[key] != value || r.After.Labels[key] != value) {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Unselected is the longest that a pod was ready and not stopping during a span in which the Service had no endpoint.
func (r *Run) Unselected(empty Span) (longest time.Duration) {
	for _, pod := range r.Pods {
		for _, ready := range pod.ready {
			longest = max(longest, min(ready.To, empty.To)-max(ready.From, empty.From))
		}
	}
	return longest
}
