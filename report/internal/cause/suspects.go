package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// scope spares a cause the pods for which its inPod could only say ruledOut, when a drop's pod is not known.
// It may let too many through, but never too few: a cause that is widened must have its scope widened too.
type scope struct {
	// shapes are those of which a drop must have one.
	shapes shape
	// pods reports whether a pod can be behind any drop that began and ended within a span.
	pods func(*inquiry, *suspect, timeline.Span) bool
	// ceiling is the most that inPod can find.
	ceiling strength
}

// scopes lists the causes that are narrowed. Any other is asked about every suspect.
var scopes = map[string]scope{
	"crash":                  {anyShape, hasCrashed, strong},
	"sidecar-order":          {badAnswer, mayBeOutOfStep, strong},
	"endpoint-race":          {noConnection | cut, hasBegunToStop, strong},
	"not-ready":              {noConnection | badAnswer | hang, mayBeStarting, strong},
	"grace-exceeded":         {cut | hang, mayBeKilled, strong},
	"keepalive-cut":          {cut | hang, isStopping, strong},
	"in-flight-cut":          {cut | hang, isStopping, strong},
	"rejects-while-draining": {badAnswer, mayAnswerWhileStopping, strong},
	"bad-revision":           {badAnswer | hang | cut, mayBeFaulty, plausible},
}

const anyShape = ^shape(0)

var everything = scope{anyShape, func(*inquiry, *suspect, timeline.Span) bool { return true }, certain}

func hasCrashed(_ *inquiry, s *suspect, _ timeline.Span) bool { return len(s.Crashes) > 0 }

func mayBeOutOfStep(in *inquiry, s *suspect, during timeline.Span) bool {
	if len(s.Spec.Containers) < 2 {
		return false
	}
	if s.Deleted.From <= during.To && during.From <= s.Exited.To+in.Slack && mayAnswer(in, s, during) {
		return true
	}
	for _, other := range s.Spec.Containers {
		if s.New && len(other.Ports) > 0 && s.EverOpen(other.Ports[0]) &&
			s.Port(other.Ports[0], during.Widen(in.Slack+closeDelay)) != timeline.Open {
			return true
		}
	}
	return false
}

func hasBegunToStop(in *inquiry, s *suspect, during timeline.Span) bool {
	return min(s.Signalled.From, s.Stopped.From, s.Exited.From-2*in.usualLatency) <= during.To+in.Slack+closeDelay
}

func isStopping(in *inquiry, s *suspect, during timeline.Span) bool {
	return hasBegunToStop(in, s, during) && during.From <= s.Exited.To+in.Slack+closeDelay
}

// mayAnswer allows for kept connections, unless they end at a proxy.
func mayAnswer(in *inquiry, s *suspect, during timeline.Span) bool {
	return !in.proxied() || s.Port(s.Spec.Port, during.Widen(in.Slack))&timeline.Open != 0
}

func mayAnswerWhileStopping(in *inquiry, s *suspect, during timeline.Span) bool {
	return isStopping(in, s, during) && mayAnswer(in, s, during)
}

func mayBeKilled(in *inquiry, s *suspect, during timeline.Span) bool {
	return isStopping(in, s, during) && s.Killed()
}

func mayBeStarting(in *inquiry, s *suspect, during timeline.Span) bool {
	warming := s.firstFailing > 0 && (s.firstFailing == len(s.Answers) || during.From <= s.Answers[s.firstFailing].To)
	return s.New && (during.From <= max(s.unreadyUntil, s.FirstRouted().To+usualLag) ||
		s.Checked && during.From <= s.Accepting.To+in.Slack || warming)
}

func mayBeFaulty(in *inquiry, s *suspect, _ timeline.Span) bool { return s.New && in.anyLasting }

// lineup holds the suspects for the drops sent in one second, as drops come in order and by the thousand.
type lineup struct {
	// all has every pod, with the likeliest first. That order holds until the count of deletions changes.
	all       []*suspect
	deletions int
	second    time.Duration
	nearby    []*suspect
	byCause   map[*cause]*shortlist
}

// shortlist is the suspects that one cause's scope lets through, for the drops within during.
type shortlist struct {
	scope
	during   timeline.Span
	suspects []*suspect
}

// suspectsFor lists the pods that a drop may have reached, with the likeliest first.
func (in *inquiry) suspectsFor(d *Drop) []*suspect {
	l := &in.lineup
	switch {
	case d.known != nil:
		return in.suspects[d.known].alone[:]
	case d.shape == 0, d.StaleNAT:
		return nil
	case l.all != nil && l.second <= d.Start && d.Start < l.second+time.Second:
		return l.nearby
	}
	l.second, l.nearby = d.Start.Truncate(time.Second), l.nearby[:0]
	in.rankSuspects()
	soon := l.second + time.Second + min(in.Load.ResponseTimeout, time.Hour)
	for _, s := range l.all {
		until := max(s.Exited.To, min(s.Unrouted(), s.Exited.To)+in.lag, s.racedUntil)
		if s.FirstRouted().From <= soon && l.second <= until+in.Slack {
			l.nearby = append(l.nearby, s)
		}
	}
	return l.nearby
}

// rankSuspects puts the pod that changed last first, as routes change in order.
func (in *inquiry) rankSuspects() {
	l := &in.lineup
	deletions, by := 0, l.second+time.Second
	for _, pod := range in.Pods {
		if pod.Deleted.From <= by {
			deletions++
		}
	}
	if l.all != nil && deletions == l.deletions {
		return
	}
	l.all, l.deletions = make([]*suspect, len(in.Pods)), deletions
	for i, pod := range in.Pods {
		l.all[i] = in.suspects[pod]
	}
	latestChange := func(s *suspect) time.Duration {
		if s.Deleted.From <= by {
			return s.Deleted.To
		}
		return s.FirstRouted().To
	}
	slices.SortStableFunc(l.all, func(a, b *suspect) int { return cmp.Compare(latestChange(b), latestChange(a)) })
}

// suspectsOf narrows suspectsFor to one cause's scope, and gives the most that the cause can find in them.
func (in *inquiry) suspectsOf(c *cause, d *Drop) ([]*suspect, strength) {
	nearby := in.suspectsFor(d)
	if d.known != nil || len(nearby) == 0 {
		return nearby, certain
	}
	list := in.lineup.byCause[c]
	if list == nil {
		list = &shortlist{scope: everything, during: timeline.Span{From: -1}}
		if narrow, has := scopes[c.name]; has {
			list.scope = narrow
		}
		in.lineup.byCause[c] = list
	}
	if !d.is(list.shapes) {
		return nil, ruledOut
	}
	if second := in.lineup.second; list.during.From != second || d.End > list.during.To {
		// Twice this drop's length leaves room for those that follow it.
		list.during, list.suspects = timeline.Span{From: second, To: second + time.Second + 2*(d.End-d.Start)}, list.suspects[:0]
		for _, s := range nearby {
			if list.pods(in, s, list.during) {
				list.suspects = append(list.suspects, s)
			}
		}
	}
	return list.suspects, list.ceiling
}
