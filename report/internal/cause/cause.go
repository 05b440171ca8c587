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
	&background, &crash, &noEndpoints, &sidecarOrder, &endpointRace, &notReady, &graceExceeded,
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
	// matches is a buffer that is reused for each drop.
	matches      []match
	explanations map[explanationKey]*Explanation
}

func newAnalysis(p *path.Path) *analysis {
	a := &analysis{
		Path: p, candidates: map[*timeline.Pod]*candidate{}, explanations: map[explanationKey]*Explanation{},
		cache: candidateCache{second: timeline.Never, byCause: map[*cause]scopedCandidates{}},
	}
	for pod, backend := range p.Backends {
		a.candidates[pod] = newCandidate(backend)
	}
	return a
}

// Diagnose explains every drop, and returns the findings with the largest first.
func Diagnose(p *path.Path) ([]Drop, []Finding) {
	a, drops, byCause := newAnalysis(p), make([]Drop, len(p.Drops)), map[*cause]Drops{}
	for i := range drops {
		d := &p.Drops[i]
		matches := a.bestMatches(d)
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
}

// bestMatches returns the matches with the strongest evidence, with the winner first. The next call overwrites them.
func (a *analysis) bestMatches(d *path.Drop) []match {
	if a.followsDeletion(d) {
		return noMatch
	}
	best, matches := possible, a.matches[:0]
	weigh := func(found strength, m match) {
		if found > best {
			best, matches = found, matches[:0]
		}
		if found == best {
			matches = append(matches, m)
		}
	}
	for _, c := range causes {
		if c.inRun != nil {
			weigh(c.inRun(a, d), match{c, nil})
		}
		if c.inPod == nil {
			continue
		}
		candidates, ceiling := a.candidatesInScope(c, d)
		// Once mostCandidates pods match as strongly as this cause can, further pods change nothing.
		for i, room := 0, mostCandidates; i < len(candidates) && room > 0 && ceiling >= best; i++ {
			found := c.inPod(a, d, candidates[i])
			if weigh(found, match{c, candidates[i].Pod}); found == ceiling {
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
