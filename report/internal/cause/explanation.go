package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// The degrees of confidence in a drop's pod.
const (
	Exact     = "exact"
	Likely    = "likely"
	Ambiguous = "ambiguous"
	None      = "none"
)

// mostCandidates is the most pods that an explanation lists.
const mostCandidates = 6

type Drop struct {
	*path.Drop
	*Explanation
}

// Explanation is shared by all the drops that have it, so it must not be changed.
type Explanation struct {
	summary
	// Pods holds the one pod or, when ambiguous, some candidates with the likeliest first.
	Pods []*timeline.Pod
	// Alternatives are other causes that fit as well.
	Alternatives []string
}

type summary struct {
	Cause, Confidence, PodPhase string
	// Event says what happened to Pods[0] at EventAt, such as "was deleted".
	Event   string
	EventAt time.Duration
}

// explanationKey is an Explanation in a form that can be a map key.
type explanationKey struct {
	summary
	pods [mostCandidates]*timeline.Pod
	// alternatives has a bit for each entry of causes.
	alternatives uint64
}

func (a *analysis) explanationOf(d *path.Drop, matches []match) explanationKey {
	winner := matches[0]
	e := explanationKey{summary: summary{Cause: winner.cause.name, Confidence: None}}
	rivalled, listed := false, 0
	for _, m := range matches {
		if m.cause != winner.cause && m.pod != winner.pod && (winner.pod != nil || winner.cause == &staleRoute && !d.StaleNAT) {
			e.alternatives |= 1 << slices.Index(causes, m.cause)
		}
		rivalled = rivalled || m.pod != winner.pod
		if winner.pod != nil && m.pod != nil && listed < mostCandidates && !slices.Contains(e.pods[:listed], m.pod) {
			e.pods[listed] = m.pod
			listed++
		}
	}
	switch {
	case d.Reached != nil:
		e.Confidence, e.pods = Exact, [mostCandidates]*timeline.Pod{d.Reached}
	case winner.pod == nil:
		return e
	// While the watch was disconnected, a pod may have come and gone unseen.
	case rivalled || timeline.Span{From: d.Start, To: d.Failed}.MeetsAny(a.Blind):
		e.Confidence = Ambiguous
	default:
		e.Confidence = Likely
	}

	pod, at := e.pods[0], d.Failed
	if winner.cause.afterSignal && pod.SignalAt < timeline.Never {
		at = max(at, pod.SignalAt)
	}
	if winner.cause == &notReady {
		at = max(at, pod.FirstRouted.To) // the watch may show the endpoint later than kube-proxy used it
	}
	e.PodPhase = pod.PhaseAt(at)
	switch {
	case winner.cause.event != nil:
		e.EventAt, e.Event = winner.cause.event(pod, d)
	case pod.Deleted.From <= d.Failed:
		e.EventAt, e.Event = deleted(pod, d)
	case pod.New && pod.FirstRouted.Happened():
		e.EventAt, e.Event = becameReady(pod, d)
	}
	return e
}

// intern keeps one copy of each explanation, as a million drops have only some thousands of different ones.
func (a *analysis) intern(key explanationKey) *Explanation {
	if known := a.explanations[key]; known != nil {
		return known
	}
	e := &Explanation{summary: key.summary, Pods: slices.DeleteFunc(slices.Clone(key.pods[:]), func(pod *timeline.Pod) bool { return pod == nil })}
	for i, c := range causes {
		if key.alternatives&(1<<i) != 0 {
			e.Alternatives = append(e.Alternatives, c.name)
		}
	}
	a.explanations[key] = e
	return e
}

func deleted(pod *timeline.Pod, _ *path.Drop) (time.Duration, string) {
	return pod.Deleted.To, "was deleted"
}

func becameReady(pod *timeline.Pod, _ *path.Drop) (time.Duration, string) {
	return pod.FirstRouted.To, "became ready"
}
