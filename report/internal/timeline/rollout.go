package timeline

import (
	"cmp"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func (r *Run) readStatuses(facts []recording.Fact) {
	for _, fact := range facts {
		status := fact.Status
		if status == nil {
			continue
		}
		if fact.At < r.Trigger || fact.Initial {
			r.Revisions = nil
		}
		r.trackRevision(fact.At, status)
		if status.Step != r.After.Step && len(r.CanarySteps) > 0 {
			last := &r.CanarySteps[len(r.CanarySteps)-1]
			last.To = min(last.To, fact.At)
		}
		if status.Step != r.After.Step && status.Step != "" {
			r.CanarySteps = append(r.CanarySteps, Phase{status.Step, Span{fact.At, r.Length}})
		}
		// Only a change of the template or of the updated count reopens the rollout. A pod that fails later does not.
		if status.Template != r.After.Template || status.Updated < r.After.Updated {
			r.Completed = Never
		}
		if status.Complete && !r.After.Complete && fact.At >= r.Trigger && (r.Completed == Never || status.Updated != r.After.Updated) {
			r.Completed = fact.At
		}
		r.After = *status
	}
}

func (r *Run) trackRevision(at time.Duration, status *recording.Status) {
	if count := len(r.Revisions); count == 0 || r.Revisions[count-1].template != status.Template {
		if count > 1 {
			r.Revisions[count-1].Superseded = !r.Revisions[count-1].complete
		}
		r.Revisions = append(r.Revisions, Revision{Images: status.Images, Began: at, template: status.Template})
	}
	revision := &r.Revisions[len(r.Revisions)-1]
	revision.Name, revision.complete = cmp.Or(status.Revision, revision.Name), status.Complete
}

// readEndpoints uses the pods' readiness in place of endpoints if no Service was watched.
func (r *Run) readEndpoints(facts []recording.Fact) {
	watched := r.Workload != nil && r.Workload.Service != ""
	ready := map[string]bool{}
	for _, fact := range facts {
		var uid string
		var now bool
		switch {
		case watched && fact.Endpoint != nil:
			uid, now = fact.Endpoint.Pod, fact.Endpoint.Ready
		case !watched && fact.Pod != nil:
			uid, now = fact.Pod.UID, fact.Pod.Ready && !fact.Pod.Deleting && !fact.Pod.Gone
		default:
			continue
		}
		if ready[uid] == now {
			continue
		}
		if ready[uid] = now; !now {
			delete(ready, uid)
		}
		if r.byUID[uid] == nil && (fact.At < r.Trigger || fact.Initial) {
			r.Foreign += map[bool]int{true: 1, false: -1}[now]
		}
		if last := len(r.Ready) - 1; last >= 0 && r.Ready[last].At == fact.At {
			r.Ready = r.Ready[:last]
		}
		r.Ready = append(r.Ready, Step{fact.At, len(ready)})
		if pod := r.byUID[uid]; pod != nil && now {
			pod.Routed = append(pod.Routed, Span{fact.At, Never})
			if len(pod.Routed) == 1 {
				pod.FirstRouted = r.seenAt(fact.At)
			}
			// An exporter's connections may be older than its recording, so the pod counts as having always been routed to.
			if fact.Initial {
				pod.FirstRouted.From = -Never
			}
		} else if pod != nil {
			pod.Routed[len(pod.Routed)-1].To = fact.At
		}
	}
	for i, step := range r.Ready {
		if i > 0 && r.Ready[i-1].Count == 0 {
			r.Empty[len(r.Empty)-1].To = step.At
		}
		if step.Count == 0 {
			r.Empty = append(r.Empty, Span{step.At, r.Length})
		}
	}
	if watched && len(r.Ready) == 0 {
		r.Empty = []Span{{0, r.Length}}
	}
}

func (r *Run) FewestReady(during Span) int {
	i := max(0, sort.Search(len(r.Ready), func(i int) bool { return r.Ready[i].At > during.From })-1)
	if i == len(r.Ready) {
		return 0
	}
	fewest := r.Ready[i].Count
	for i++; i < len(r.Ready) && r.Ready[i].At <= during.To; i++ {
		fewest = min(fewest, r.Ready[i].Count)
	}
	return fewest
}

func (r *Run) ReadyAt(t time.Duration) int { return r.FewestReady(At(t)) }

// EmptySince is how long the Service had no ready endpoint, from t on.
func (r *Run) EmptySince(t time.Duration) (total time.Duration) {
	for _, span := range r.Empty {
		total += max(0, span.To-max(span.From, t))
	}
	return total
}

func (r *Run) dividePhases() {
	firstDeleted, lastGone := Never, time.Duration(0)
	for _, pod := range r.Pods {
		if pod.Deleted.Happened() && pod.Deleted.To >= r.Trigger {
			firstDeleted, lastGone = min(firstDeleted, pod.Deleted.To), max(lastGone, pod.Gone)
		}
	}
	drain := max(firstDeleted, r.Completed)
	starts := []Phase{
		{Name: recording.Baseline}, {recording.ScaleUp, Span{From: r.Trigger}}, {recording.Replace, Span{From: firstDeleted}},
		{recording.Drain, Span{From: drain}}, {recording.Settle, Span{From: max(drain, lastGone)}},
	}
	for _, phase := range starts {
		if !phase.Happened() {
			break
		}
		if last := len(r.Phases) - 1; last >= 0 {
			r.Phases[last].To = phase.From
		}
		phase.To = r.Length
		r.Phases = append(r.Phases, phase)
	}
}

// PhaseAt returns the index of the phase that t is in.
func (r *Run) PhaseAt(t time.Duration) int {
	index := len(r.Phases) - 1
	for index > 0 && t < r.Phases[index].From {
		index--
	}
	return index
}

// LoadSpan is when load ran. It is never empty.
func (r *Run) LoadSpan() Span {
	return Span{r.Phases[0].From, max(r.Phases[0].From+time.Millisecond, r.Phases[len(r.Phases)-1].To)}
}

// Settled is when the last old pod was gone, or Never.
func (r *Run) Settled() time.Duration {
	if last := r.Phases[len(r.Phases)-1]; last.Name == recording.Settle {
		return last.From
	}
	return Never
}

// Replaced counts the pods from before the trigger that stopped, if any new one took traffic.
func (r *Run) Replaced() int {
	stopped, newServed := 0, false
	for _, pod := range r.Pods {
		if pod.Old && pod.Deleted.Happened() && pod.Exited.To < Never {
			stopped++
		}
		newServed = newServed || pod.New && (len(pod.Routed) > 0 || pod.firstReady < Never)
	}
	if !newServed {
		return 0
	}
	return stopped
}
