// Package cause is the third step of the analysis. It says at which hop and why each request failed.
//
// Each cause is one file: the evidence that it needs, what rules it out, and its explanation. A drop gets the cause
// with the strongest evidence. Where several pods or causes fit equally, all are listed. Fixes are in package advice.
package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// causes lists every cause. In a tie, the earlier one wins.
var causes = []*cause{
	&background, &crash, &trafficSwitch, &noEndpoints, &sidecarOrder, &endpointRace, &notReady, &lateRegistration, &graceExceeded,
	&keepaliveCut, &inFlightCut, &rejectsWhileDraining, &overload, &staleRoute, &badRevision, &unexplained,
}

func Names() (names []string) {
	for _, c := range causes {
		names = append(names, c.name)
	}
	return names
}

type cause struct {
	name string
	// inRun weighs the evidence for a cause that is no one pod's.
	inRun func(*analysis, *path.Drop) strength
	// inPod weighs the evidence that it happened in one pod. It is called only for the drops and pods within scope.
	inPod func(*analysis, *path.Drop, *candidate) strength
	scope scope
	// event names the moment in a pod's life from which its drops are timed. The default is the pod's latest change.
	event func(*timeline.Pod, *path.Drop) (time.Duration, string)
	// afterSignal is set when it can only happen once the pod has had its stop signal.
	afterSignal bool
	// seen reports whether direct evidence shows a strong match, and not timing alone. The pod is nil for a match by inRun.
	seen func(*analysis, *path.Drop, *candidate) bool
	// clues words the evidence for and against it, for one drop.
	clues func(*analysis, *path.Drop, *candidate) []Clue
	// explain fills in a finding's Evidence, and the facts that its fix needs.
	explain func(*analysis, *Finding)
}

// strength is how well the evidence supports a cause.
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

type analysis struct {
	*path.Path
	candidates map[*timeline.Pod]*candidate
	cache      candidateCache
	// asked lists the pods that got direct requests, if an old one failed any before its deletion.
	asked []*timeline.Pod
	// switched are the outages of trafficSwitch.
	switched []timeline.Span
	// matches is a buffer that is reused for each drop.
	matches      []match
	explanations map[explanationKey]*Explanation
}

func newAnalysis(p *path.Path) *analysis {
	a := &analysis{
		Path: p, candidates: map[*timeline.Pod]*candidate{}, explanations: map[explanationKey]*Explanation{},
		cache: candidateCache{second: timeline.Never, byCause: map[*cause]scopedCandidates{}}, switched: switchedOutages(p),
	}
	for pod, backend := range p.Backends {
		a.candidates[pod] = newCandidate(backend)
	}
	failedAtRest := func(pod *timeline.Pod) bool {
		_, bad := pod.Asked(timeline.Span{From: p.Trigger, To: pod.Deleted.From})
		return pod.Old && bad > 0
	}
	if slices.ContainsFunc(p.Pods, failedAtRest) {
		a.asked = slices.DeleteFunc(slices.Clone(p.Pods), func(pod *timeline.Pod) bool { return len(pod.Answers) == 0 })
	}
	return a
}

// Diagnose explains every drop, and returns the findings with the largest first.
func Diagnose(p *path.Path) ([]Drop, []Finding) {
	a, drops, byCause := newAnalysis(p), make([]Drop, len(p.Drops)), map[*cause]Drops{}
	for i := range drops {
		d := &p.Drops[i]
		matches := followEntry(d, a.bestMatches(d), drops[:i])
		drops[i] = Drop{d, a.intern(a.explanationOf(d, matches))}
		byCause[matches[0].cause] = append(byCause[matches[0].cause], &drops[i])
	}

	var findings []Finding
	for _, c := range causes {
		if len(byCause[c]) > 0 {
			finding := newFinding(c.name, byCause[c])
			c.explain(a, &finding)
			findings = append(findings, finding)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(len(b.Drops), len(a.Drops)) })
	return drops, findings
}

// match is a cause that fits a drop, with the pod in which it does, or nil.
type match struct {
	cause *cause
	pod   *timeline.Pod
	found strength
}

// bestMatches returns the matches with the strongest evidence, with the winner first. The next call overwrites them.
func (a *analysis) bestMatches(d *path.Drop) []match {
	if a.followsDeletion(d) {
		return noMatch
	}
	best, matches := possible, a.matches[:0]
	weigh := func(m match) {
		if m.found > best {
			best, matches = m.found, matches[:0]
		}
		if m.found == best {
			matches = append(matches, m)
		}
	}
	for _, c := range causes {
		if c.inRun != nil {
			weigh(match{c, nil, c.inRun(a, d)})
		}
		if c.inPod == nil {
			continue
		}
		candidates, ceiling := a.candidatesInScope(c, d)
		// Once mostCandidates pods match as strongly as this cause can, further pods change nothing.
		for i, room := 0, mostCandidates; i < len(candidates) && room > 0 && ceiling >= best; i++ {
			found := c.inPod(a, d, candidates[i])
			if weigh(match{c, candidates[i].Pod, found}); found == ceiling {
				room--
			}
		}
	}
	if a.matches = matches; len(matches) == 0 {
		return noMatch
	}
	if best == strong {
		putLongRacesLast(d, matches)
	}
	return matches
}

// candidate is a pod that a drop may have reached, with how long drops went on after it started or crashed.
type candidate struct {
	*path.Backend
	// unreadyUntil is when the last drop was sent of a burst that began as the pod became ready, or 0.
	unreadyUntil time.Duration
	// crashedUntil[i] is how long Crashes[i] may have caused drops.
	crashedUntil []time.Duration
	// firstFailing counts the first direct requests to the pod, if they failed with the same error.
	// recovered is set when enough others followed, and none had that error.
	firstFailing int
	recovered    bool
	// alone is a list of just this candidate, which saves an allocation for each drop.
	alone [1]*candidate
}

func newCandidate(backend *path.Backend) *candidate {
	p := &candidate{Backend: backend}
	p.alone[0] = p
	p.countFirstFailures()
	if p.New && len(p.Routed) > 0 {
		p.unreadyUntil = p.BurstEnd(p.FirstRouted.To+path.UsualLag/2, path.Refusal|path.Hang|path.BadAnswer)
	}
	for _, c := range p.Crashes {
		p.crashedUntil = append(p.crashedUntil, max(p.BurstEnd(c.When.To, path.NoConnection), c.When.To+path.UsualLag))
	}
	return p
}

// askedDirectly weighs the pod as the source of a bad answer, by what direct requests to it got at about that time.
func (a *analysis) askedDirectly(d *path.Drop, p *candidate) strength {
	answers := p.AnswersAround(d.Span().Widen(a.Slack))
	switch {
	case d.Reached != nil, a.askedAndFailed(d, p):
		return strong
	case len(answers) >= 2 && answers[0].Error == "" && answers[len(answers)-1].Error == "":
		return ruledOut
	}
	return possible
}

func (a *analysis) askedAndFailed(d *path.Drop, p *candidate) bool {
	return slices.ContainsFunc(p.AnswersAround(d.Span().Widen(a.Slack)), func(c timeline.Check) bool { return c.Error == d.Error })
}

// hopKnown reports whether it is known what became of d at the pod's port: no proxy hid that, or the proxy logged it.
func (a *analysis) hopKnown(d *path.Drop) bool { return !a.Proxied || d.Upstream != "" }

// scope saves time where a drop's pod is not known, by skipping the pods for which inPod could only return ruledOut.
// It may include too many pods, but never too few: when an inPod accepts more, widen its scope too.
type scope struct {
	// A drop must have one of symptoms.
	symptoms path.Symptom
	// includes reports whether a pod can be the cause of any drop that began and ended within a span.
	includes func(*analysis, *candidate, timeline.Span) bool
	// ceiling is the most that inPod can return.
	ceiling strength
}

func (a *analysis) hasBegunToStop(p *candidate, during timeline.Span) bool {
	return min(p.Signalled.From, p.Stopped.From, p.Exited.From-2*a.Work) <= during.To+a.CloseSlack
}

func (a *analysis) isStopping(p *candidate, during timeline.Span) bool {
	return a.hasBegunToStop(p, during) && during.From <= p.Exited.To+a.CloseSlack
}

// mayAnswer is always true with no proxy, as a pod can answer on a kept connection after it has closed its port.
func (a *analysis) mayAnswer(p *candidate, during timeline.Span) bool {
	return !a.Proxied || p.MayAccept(during.Widen(a.Slack))
}

// candidateCache holds the candidates for the drops sent in one second, as drops come in order and by the thousand.
type candidateCache struct {
	second  time.Duration
	live    []*candidate
	byCause map[*cause]scopedCandidates
}

// scopedCandidates are the pods in one cause's scope, for the drops within a span.
type scopedCandidates struct {
	during timeline.Span
	pods   []*candidate
}

// candidatesFor lists the pods that a drop may have reached, with the likeliest first.
func (a *analysis) candidatesFor(d *path.Drop) []*candidate {
	cache := &a.cache
	switch {
	case d.Reached != nil:
		return a.candidates[d.Reached].alone[:]
	case d.Symptom&^path.NoPod == 0, d.StaleNAT:
		return nil
	case cache.second <= d.Start && d.Start < cache.second+time.Second:
		return cache.live
	}
	cache.second, cache.live = d.Start.Truncate(time.Second), cache.live[:0]
	next := cache.second + time.Second
	for _, pod := range a.Pods {
		p := a.candidates[pod]
		until := max(p.Exited.To, min(p.Unrouted(), p.Exited.To)+a.Lag, p.RacedUntil)
		if p.FirstRouted.From <= next+min(a.Load.ResponseTimeout, time.Hour) && cache.second <= until+a.Slack {
			cache.live = append(cache.live, p)
		}
	}
	// The pod that changed last is the likeliest, as routes follow changes in order.
	latestChange := func(p *candidate) time.Duration {
		if p.Deleted.From <= next {
			return p.Deleted.To
		}
		return p.FirstRouted.To
	}
	slices.SortStableFunc(cache.live, func(a, b *candidate) int { return cmp.Compare(latestChange(b), latestChange(a)) })
	return cache.live
}

// candidatesInScope narrows candidatesFor to one cause's scope, and returns the most that the cause can find in them.
func (a *analysis) candidatesInScope(c *cause, d *path.Drop) ([]*candidate, strength) {
	live := a.candidatesFor(d)
	if d.Reached != nil || len(live) == 0 {
		return live, certain
	}
	if !d.Is(c.scope.symptoms) {
		return nil, ruledOut
	}
	list := a.cache.byCause[c]
	if second := a.cache.second; list.during.From != second || d.End >= list.during.To {
		// The span allows for twice this drop's length, so that the list is likely to serve the next drops too.
		list.during, list.pods = timeline.Span{From: second, To: second + time.Second + 2*d.Took()}, list.pods[:0]
		for _, p := range live {
			if c.scope.includes(a, p, list.during) {
				list.pods = append(list.pods, p)
			}
		}
		a.cache.byCause[c] = list
	}
	return list.pods, c.scope.ceiling
}
