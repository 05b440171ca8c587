package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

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
	case d.Reached != nil, slices.ContainsFunc(answers, func(c timeline.Check) bool { return c.Error == d.Error }):
		return strong
	case len(answers) >= 2 && answers[0].Error == "" && answers[len(answers)-1].Error == "":
		return ruledOut
	}
	return possible
}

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
	return min(p.Signalled.From, p.Stopped.From, p.Exited.From-2*a.RoundTrip) <= during.To+a.CloseSlack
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
	case d.Symptom == 0, d.StaleNAT:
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
