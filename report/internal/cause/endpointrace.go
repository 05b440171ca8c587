package cause

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// endpointRace: a pod stopped accepting while new connections were still routed to it.
var endpointRace = cause{
	name: "endpoint-race", event: deleted, afterSignal: true,
	scope: scope{path.NoConnection | path.Cut, (*analysis).hasBegunToStop, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		// Once the errors of a pod that has gone have ended, a lone one is a stale route's.
		if !p.StoppedBefore(d) || d.StaleNAT || d.Upstream == "" && d.Start > max(p.Gone+a.Lag, p.RacedUntil) {
			return ruledOut
		}
		best := strong
		if a.ProbablyCut(d) {
			best = possible
		}
		switch late, inBurst := p.UnusuallyLate(d), d.Start <= p.RacedUntil; {
		case d.Reached != nil:
			return best
		case inBurst && (late && !p.Checked || a.BeyondSlowRoutes(d)):
			return min(best, plausible)
		case !inBurst && p.BeganBeforeStop(d):
			return ruledOut
		case inBurst, !late && d.Start <= p.Stopped.To+a.Slack:
			return best
		case p.StillRouted(d.Start) && (!late || !a.LeftByEarlierRollout(d)):
			return possible
		}
		return ruledOut
	},
	seen: func(a *analysis, d *path.Drop, p *candidate) bool {
		serviceFailed, _ := a.ServiceFailed(d.Span().Widen(path.UsualLag / 2))
		switch {
		case !p.Checked:
			return false
		case d.Reached != nil:
			return a.hopKnown(d) || d.Start > p.Stopped.To
		}
		return !p.UnusuallyLate(d) && (a.hopKnown(d) || serviceFailed && !a.WasWorkedOn(d))
	},
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		if !p.Stopped.Happened() {
			return []Clue{{Text: "the pod never stopped"}}
		}
		return []Clue{
			symptomClue(d, path.NoConnection, "a connection that was not accepted"), reachedClue(d),
			{a.Attempt(d).To >= p.Stopped.From, "it arrived " + offset(d.Start, min(p.Stopped.To, p.Stopped.From+path.UsualLag)) + " the pod stopped accepting"},
			clue(p.StillRouted(d.Start), "routes may still have led to the pod", "routes had dropped the pod"),
			against(a.KeptToPod(d), "its connection was already open"), against(a.ProbablyCut(d), "it took too long for a refusal"),
			against(d.StaleNAT, "it followed a NAT entry from an earlier connection"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		// A lone drop after a pod's burst may have followed a stale route, so it must not set the lag.
		inBursts := f.Drops.filter(func(d *Drop) bool { return d.Reached != nil || d.Start <= a.Backends[d.Pods[0]].RacedUntil })
		f.Lag = cmp.Or(inBursts.lag(), f.Drops.lag())
		f.addf("New connections still arrived %s after deletion, but %s stopped accepting %s after it.",
			words.Duration(f.Lag), f.podCount(), typicalStop(f.Pods))
		// A cache drops all its old addresses at once, so the pod that stopped first may have been in it throughout.
		if a.Proxied && a.Workload != nil && a.Workload.Headless {
			f.Lag = max(f.Lag, inBursts.greatest(func(d *Drop) time.Duration {
				return d.Start - slices.MinFunc(d.Pods, func(a, b *timeline.Pod) int { return cmp.Compare(a.Deleted.To, b.Deleted.To) }).Deleted.To
			}))
			f.addf("The Service is headless, so the lag may be a DNS cache's, of %s or more.", words.Duration(f.Lag))
		}
		if slices.ContainsFunc(inBursts, func(d *Drop) bool { return a.NearEnd(d.Start) }) {
			f.addf("They still did as the run ended, so a longer --settle-time may show a longer lag.")
		}
		late := f.Drops.filter(func(d *Drop) bool { return a.Backends[d.Pods[0]].UnusuallyLate(d.Drop) })
		serviceWorked := late.Mostly(func(d *Drop) bool {
			failed, checked := a.ServiceFailed(timeline.At(d.Start))
			return checked && !failed
		})
		if serviceWorked {
			f.addf("Connections to the Service worked by then, so it is the front that gives a pod up late.")
		}
		if f.Pod.HookFailed {
			f.addf("The preStop hook failed, so nothing delayed the signal.")
		}
	},
}

// putLongRacesLast lets another cause win a tie, if the race fits only with unusually slow routes.
func putLongRacesLast(d *path.Drop, matches []match) {
	races := 0
	for ; races < len(matches) && matches[races].cause == &endpointRace; races++ {
		if d.Reached != nil || d.Start <= matches[races].pod.Unrouted()+path.UsualLag {
			return
		}
	}
	if races > 0 && races < len(matches) {
		copy(matches, slices.Concat(matches[races:], matches[:races]))
	}
}

// typicalStop gives the median time from deletion until the pods stopped accepting, in words.
func typicalStop(pods []*timeline.Pod) string {
	var stops []time.Duration
	for _, pod := range pods {
		if pod.Stopped.To < timeline.Never {
			stops = append(stops, max(0, pod.Stopped.To-pod.Deleted.To))
		}
	}
	if len(stops) == 0 {
		return "soon"
	}
	slices.Sort(stops)
	return "within " + words.Duration(stops[len(stops)/2])
}
