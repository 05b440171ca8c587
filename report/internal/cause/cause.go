// Package cause explains each drop from the evidence in a run, and says what to change.
//
// Each cause is one file: the evidence that it needs, what rules it out, and the advice.
// A drop goes to the cause with the strongest evidence. Where several pods or causes fit
// equally, all are listed.
package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// causes is in the order that settles a tie.
var causes = []*cause{
	&background, &crash, &noEndpoints, &sidecarOrder, &endpointRace, &notReady, &graceExceeded,
	&keepaliveCut, &inFlightCut, &rejectsWhileDraining, &overload, &staleRoute, &badRevision, &unexplained,
}

// Names lists every cause.
func Names() []string {
	names := make([]string, len(causes))
	for i, c := range causes {
		names[i] = c.name
	}
	return names
}

type cause struct {
	name string
	// inPod weighs the evidence that this happened in one pod, and inRun that it happened at all.
	// inPod is asked only within the cause's entry in scopes.
	inPod func(*inquiry, *Drop, *suspect) strength
	inRun func(*inquiry, *Drop) strength
	// event is the moment of a pod's life that its drops are timed from, and the words for it.
	event func(*timeline.Pod, *Drop) (time.Duration, string)
	// afterSignal is set when it can only happen once the pod has had its stop signal.
	afterSignal bool
	advise      func(*inquiry, *Finding)
}

type strength int

const (
	ruledOut strength = iota
	// possible means that the times fit.
	possible
	// plausible means that more than the times fit.
	plausible
	// strong means that the pod or the Service was seen in the state that causes this.
	strong
	certain
)

// The degrees of confidence in a drop's pod.
const (
	Exact     = "exact"
	Likely    = "likely"
	Ambiguous = "ambiguous"
	None      = "none"
)

// Drop is a dropped request and its explanation.
type Drop struct {
	*timeline.Drop
	*Explanation
	// Failed is when it went wrong: a lost packet does so long before the time-out.
	Failed time.Duration

	shape shape
	class *class
	// known is the pod that the connection is known to have reached.
	known *timeline.Pod
}

// Explanation is shared by all the drops that have it, so it must not be changed.
type Explanation struct {
	Cause      string
	Confidence string
	// Pods holds the one pod or, when ambiguous, some candidates with the likeliest first.
	Pods []*timeline.Pod
	// Alternatives are other causes that fit as well.
	Alternatives []string
	PodPhase     string
	// Event says what happened to Pods[0] at EventAt: "was deleted".
	Event   string
	EventAt time.Duration
}

const mostCandidates = 6

// explanationKey is an Explanation that can be compared.
type explanationKey struct {
	cause *cause
	pods  [mostCandidates]*timeline.Pod
	// alternatives has a bit for each of causes.
	alternatives                uint64
	confidence, podPhase, event string
	eventAt                     time.Duration
}

// Finding is one cause, with its drops.
type Finding struct {
	Cause    string
	Drops    []*Drop
	Pods     []*timeline.Pod
	Evidence string
	Fix      string
	// Patch is a strategic merge patch, or nil when the manifest cannot mend it.
	Patch map[string]any
	// Sleeps are the preStop sleeps that the fix gives to containers, and Outlast the time after
	// deletion that the serving container's must exceed.
	Sleeps  map[string]time.Duration
	Outlast time.Duration
}

// Diagnose explains every drop of run, and returns the findings with the largest first.
func Diagnose(run *timeline.Run) ([]Drop, []Finding) {
	in := newInquiry(run)
	byCause := map[*cause]*Finding{}
	for i := range in.drops {
		drop := &in.drops[i]
		c := in.explain(drop)
		if byCause[c] == nil {
			byCause[c] = &Finding{Cause: c.name}
		}
		byCause[c].Drops = append(byCause[c].Drops, drop)
	}

	var findings []Finding
	for _, c := range causes {
		if finding := byCause[c]; finding != nil {
			finding.Pods = podsOf(finding.Drops)
			c.advise(in, finding)
			in.leaveOutInjected(finding)
			findings = append(findings, *finding)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(len(b.Drops), len(a.Drops)) })
	return in.drops, findings
}

func podsOf(drops []*Drop) []*timeline.Pod {
	var pods []*timeline.Pod
	listed := map[*timeline.Pod]bool{}
	for _, drop := range drops {
		if len(drop.Pods) > 0 && !listed[drop.Pods[0]] {
			pods, listed[drop.Pods[0]] = append(pods, drop.Pods[0]), true
		}
	}
	return pods
}

type match struct {
	cause *cause
	pod   *timeline.Pod
}

// explain fills in drop, and returns its cause.
func (in *inquiry) explain(drop *Drop) *cause {
	best, matches := possible, in.scratch[:0]
	weigh := func(found strength, m match) {
		if found > best {
			best, matches = found, matches[:0]
		}
		if found == best {
			matches = append(matches, m)
		}
	}
	if in.followsDeletion(drop) {
		drop.Explanation = in.share(in.settle(drop, []match{{&unexplained, nil}}))
		return &unexplained
	}
	for _, c := range causes {
		if c.inRun != nil {
			weigh(c.inRun(in, drop), match{c, nil})
		}
		if c.inPod == nil {
			continue
		}
		suspects, ceiling := in.suspectsOf(c, drop)
		// Once the list of candidates is full, only a stronger match could change anything.
		for i, room := 0, mostCandidates; i < len(suspects) && room > 0 && ceiling >= best; i++ {
			found := c.inPod(in, drop, suspects[i])
			if weigh(found, match{c, suspects[i].Pod}); found == ceiling {
				room--
			}
		}
	}
	if in.scratch = matches; len(matches) == 0 {
		matches = append(matches, match{&unexplained, nil})
	}
	if best == strong {
		putLongRacesLast(drop, matches)
	}
	drop.Explanation = in.share(in.settle(drop, matches))
	return matches[0].cause
}

func (in *inquiry) settle(drop *Drop, matches []match) explanationKey {
	winner := matches[0]
	e := explanationKey{cause: winner.cause, confidence: None}
	rivalled, candidates := false, 0
	for _, m := range matches {
		if m.cause != winner.cause && m.pod != winner.pod && (winner.pod != nil || winner.cause == &staleRoute && !drop.StaleNAT) {
			e.alternatives |= 1 << slices.Index(causes, m.cause)
		}
		rivalled = rivalled || m.pod != winner.pod
		if winner.pod != nil && m.pod != nil && candidates < mostCandidates && !slices.Contains(e.pods[:candidates], m.pod) {
			e.pods[candidates] = m.pod
			candidates++
		}
	}
	// While the watch was blind, a pod may have come and gone unseen.
	_, blind := timeline.Find(in.Blind, timeline.Span{From: drop.Start, To: drop.Failed})
	switch {
	case drop.known != nil:
		e.confidence, e.pods = Exact, [mostCandidates]*timeline.Pod{drop.known}
	case winner.pod == nil:
		return e
	case rivalled || blind:
		e.confidence = Ambiguous
	default:
		e.confidence = Likely
	}

	pod, at := e.pods[0], drop.Failed
	if winner.cause.afterSignal && pod.SignalAt < timeline.Never {
		at = max(at, pod.SignalAt)
	}
	if winner.cause == &notReady {
		at = max(at, pod.FirstRouted().To) // the watch may show the endpoint later than kube-proxy used it
	}
	e.podPhase = pod.PhaseAt(at)
	event := winner.cause.event
	if event == nil {
		event = latestEvent
	}
	e.eventAt, e.event = event(pod, drop)
	return e
}

// share returns the one copy of an explanation, as a million drops have only some thousands.
func (in *inquiry) share(key explanationKey) *Explanation {
	if known := in.explanations[key]; known != nil {
		return known
	}
	e := &Explanation{Cause: key.cause.name, Confidence: key.confidence, PodPhase: key.podPhase, Event: key.event, EventAt: key.eventAt}
	for _, pod := range key.pods {
		if pod != nil {
			e.Pods = append(e.Pods, pod)
		}
	}
	for i, c := range causes {
		if key.alternatives&(1<<i) != 0 {
			e.Alternatives = append(e.Alternatives, c.name)
		}
	}
	in.explanations[key] = e
	return e
}

func deleted(pod *timeline.Pod, _ *Drop) (time.Duration, string) {
	return pod.Deleted.To, "was deleted"
}

func becameReady(pod *timeline.Pod, _ *Drop) (time.Duration, string) {
	return pod.FirstRouted().To, "became ready"
}

// latestEvent serves the causes that are not tied to one moment.
func latestEvent(pod *timeline.Pod, drop *Drop) (time.Duration, string) {
	switch {
	case pod.Deleted.From <= drop.Failed:
		return deleted(pod, drop)
	case pod.New && pod.FirstRouted().Happened():
		return becameReady(pod, drop)
	}
	return 0, ""
}
