package cause

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

type Finding struct {
	Cause string
	Drops Drops
	// Pods lists the likeliest pod of each drop, once each.
	Pods []*timeline.Pod
	// Alternatives counts, by cause, the drops that another cause fits as well.
	Alternatives map[string]int
	Evidence     string
	// Seen is set when direct evidence shows the cause of nine drops in ten.
	Seen bool

	// The rest are the facts behind the evidence on which a fix depends. A cause sets only those that apply to it.
	Variant Variant
	// Pod is the pod that stands for all of them, and Container the container at fault in it.
	Pod       *timeline.Pod
	Container recording.ContainerSpec
	// Lag is how long after a deletion requests still arrived, and Longest how long a request can take.
	Lag, Longest time.Duration
}

// Variant tells apart forms of one cause that need different fixes. The usual form has none.
type Variant string

func newFinding(cause string, drops Drops) Finding {
	f, listed := Finding{Cause: cause, Drops: drops}, map[*timeline.Pod]bool{}
	f.Seen = 10*drops.Count(func(d *Drop) bool { return d.Seen }) >= 9*len(drops)
	for _, d := range drops {
		if len(d.Pods) > 0 && !listed[d.Pods[0]] {
			f.Pods, listed[d.Pods[0]] = append(f.Pods, d.Pods[0]), true
			f.Pod = f.Pods[0]
		}
		for _, other := range d.Alternatives {
			if f.Alternatives == nil {
				f.Alternatives = map[string]int{}
			}
			f.Alternatives[other]++
		}
	}
	return f
}

func (f *Finding) addf(format string, args ...any) {
	f.Evidence = strings.TrimPrefix(f.Evidence+" "+fmt.Sprintf(format, args...), " ")
}

func (f *Finding) podCount() string { return words.Count(len(f.Pods), "pod") }

// exitCodes gives " (exit code 143)" for the serving containers, or nothing where no code is known.
func (f *Finding) exitCodes() string {
	var codes []string
	for _, pod := range f.Pods {
		if exit, known := pod.Exits[pod.Server().Name]; known && !slices.Contains(codes, strconv.Itoa(exit.Code)) {
			codes = append(codes, strconv.Itoa(exit.Code))
		}
	}
	if len(codes) == 0 {
		return ""
	}
	return fmt.Sprintf(" (exit code %s)", words.List(codes, 3))
}

// Drops are some of a run's drops, in the order in which they were sent.
type Drops []*Drop

func (drops Drops) Count(matches func(*Drop) bool) (total int) {
	for _, d := range drops {
		if matches(d) {
			total++
		}
	}
	return total
}

// Mostly reports whether over half of the drops match.
func (drops Drops) Mostly(matches func(*Drop) bool) bool { return 2*drops.Count(matches) > len(drops) }

func (drops Drops) filter(keep func(*Drop) bool) Drops {
	return slices.DeleteFunc(slices.Clone(drops), func(d *Drop) bool { return !keep(d) })
}

// greatest returns the greatest measure of any drop, and at least 0.
func (drops Drops) greatest(measure func(*Drop) time.Duration) (greatest time.Duration) {
	for _, d := range drops {
		greatest = max(greatest, measure(d))
	}
	return greatest
}

// lag is the longest time from the deletion of a drop's pod to the sending of the drop.
func (drops Drops) lag() time.Duration {
	return drops.greatest(func(d *Drop) time.Duration { return d.Start - d.Pods[0].Deleted.To })
}

// longest is the longest that a drop had been in flight when it failed.
func (drops Drops) longest() time.Duration {
	return drops.greatest(func(d *Drop) time.Duration { return d.Failed - d.Start })
}

func (drops Drops) errors() string {
	counts := map[string]int{}
	for _, d := range drops {
		counts[d.Error]++
	}
	return words.List(stats.ByCount(counts), 3)
}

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
	// Seen is set when direct evidence shows the cause, and no other fits as well.
	Seen bool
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
		guessed := winner.cause == &staleRoute && !d.StaleNAT && d.PortUse != path.RepeatedPort || winner.found < strong
		if m.cause != winner.cause && m.pod != winner.pod && (winner.pod != nil || guessed) {
			e.alternatives |= 1 << slices.Index(causes, m.cause)
		}
		rivalled = rivalled || m.pod != winner.pod
		if winner.pod != nil && m.pod != nil && listed < mostCandidates && !slices.Contains(e.pods[:listed], m.pod) {
			e.pods[listed] = m.pod
			listed++
		}
	}
	// Among stale NAT entries, any unanswered connection may have followed one, unless its source port rules that out.
	if winner.cause == &endpointRace && a.StaleRate > 0 && d.MetSilence() && d.Reached == nil && d.PortUse != path.FreshPort {
		rivalled, e.alternatives = true, e.alternatives|1<<slices.Index(causes, &staleRoute)
	}
	e.Seen = winner.found >= strong && e.alternatives == 0 && winner.cause.seen(a, d, a.candidates[winner.pod])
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
