package cause

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// endpointRace: a pod stopped accepting while new connections were still routed to it.
var endpointRace = cause{
	name: "endpoint-race", event: deleted, afterSignal: true,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if !in.metStoppedPod(d, s) || d.StaleNAT || d.Start > s.Gone+longGone {
			return ruledOut
		}
		// Through a proxy, a failure that took a while is more likely a request that was cut.
		best := strong
		if d.is(cut) && d.is(refusal) && in.wasWorkedOn(d) {
			best = possible
		}
		lagging := d.Start > s.Unrouted()+usualLag
		switch {
		case d.known != nil:
			return best
		case d.Start <= s.racedUntil && (lagging && !s.Checked || in.beyondSlowRoutes(d)):
			return min(best, plausible)
		case d.Start > s.racedUntil && s.cameBeforeStop(d):
			return ruledOut
		case d.Start <= s.racedUntil, !lagging && d.Start <= s.Stopped.To+in.Slack:
			return best
		case in.stillRouted(d.Start, s) && (!lagging || !in.leftByEarlierRollout(d)):
			return possible
		}
		return ruledOut
	},
	advise: func(in *inquiry, f *Finding) {
		pod := f.Pods[0]
		// A straggler outside every burst may be a stale route's, and must not set the sleep.
		inBursts := filter(f.Drops, func(d *Drop) bool { return d.known != nil || d.Start <= in.suspects[d.Pods[0]].racedUntil })
		lag, stop := cmp.Or(latest(inBursts, sinceDeletion), latest(f.Drops, sinceDeletion)), typicalStop(f.Pods)
		f.Evidence = fmt.Sprintf("New connections still arrived %s after deletion, but %s stopped accepting %s after it.",
			words.Duration(lag), words.Count(len(f.Pods), "pod"), stop)
		if slices.ContainsFunc(inBursts, func(d *Drop) bool { return in.nearEnd(d.Start) }) {
			f.Evidence += " They still did as the run ended, so a longer --settle-time may show a longer lag."
		}
		if pod.HookFailed {
			f.Evidence += " The preStop hook failed, so nothing delayed the signal."
		}
		in.adviseSleep(f, lag, "so that the pod keeps accepting until routes have dropped it")
	},
}

// metStoppedPod reports whether d is a new connection that the pod would have turned away for having stopped.
func (in *inquiry) metStoppedPod(d *Drop, s *suspect) bool {
	if !s.Stopped.Happened() || len(s.Routed) == 0 || d.Reused && !in.proxied() {
		return false
	}
	// A listener that closes resets the connections that it had not yet accepted.
	if d.Error == recording.Reset && !d.Reused && d.Stage == recording.Waiting {
		return d.Start >= s.SignalAt && s.Stopped.Widen(in.Slack+closeDelay).Holds(d.End) && !in.wasWorkedOn(d)
	}
	if d.is(cut) && d.Start < s.Stopped.From-in.Slack {
		return false // it was already there
	}
	return in.attempt(d).To >= s.Stopped.From && in.couldNotConnect(d, s)
}

// putLongRacesLast lets another cause win a tie that the race could win only by routes of unusual slowness.
func putLongRacesLast(d *Drop, matches []match) {
	races := 0
	for ; races < len(matches) && matches[races].cause == &endpointRace; races++ {
		if d.known != nil || d.Start <= matches[races].pod.Unrouted()+usualLag {
			return
		}
	}
	if races > 0 && races < len(matches) {
		copy(matches, slices.Concat(matches[races:], matches[:races]))
	}
}

// errorsBeforeStop lists the errors that were already coming, from no other stop, as a pod stopped well after it was unrouted.
func (in *inquiry) errorsBeforeStop(s *suspect) (going []*class) {
	const justBefore, beyondChance = 500 * time.Millisecond, 3
	if s.Stopped.From-usualLag/2 <= s.Unrouted() {
		return nil
	}
	counts, stop := map[*class]int{}, s.Stopped.From-in.Slack
	for i := in.firstDropFrom(max(stop-justBefore, in.stopsShowUntil+1)); i < len(in.drops) && in.drops[i].Start < stop; i++ {
		if d := &in.drops[i]; d.End < stop {
			if counts[d.class]++; counts[d.class] == beyondChance {
				going = append(going, d.class)
			}
		}
	}
	return going
}

// cameBeforeStop reports whether d only continues such an error, and so is no sign of what the stop did.
func (s *suspect) cameBeforeStop(d *Drop) bool {
	return d.known == nil && d.is(refusal) && slices.Contains(s.failingBeforeStop, d.class)
}

// raceEnd finds the last drop that the pod's stop explains, or 0.
func (in *inquiry) raceEnd(s *suspect) time.Duration {
	// With odds of 1,000 to 1 needed, stale NAT entries do not pass for a slow load balancer.
	const convincing = 7.0
	from := min(s.Stopped.To, s.Exited.To)
	if from >= timeline.Never {
		from = s.Stopped.From
	}
	longest := longestLag
	if in.staleRate > in.oneShare(from)/2 {
		longest = min(s.Unrouted(), from) + usualLag - from // so many stale entries would hide a longer lag
	}
	until, odds := in.burst(from+in.Slack, longest, in.staleRate, func(d *Drop) float64 {
		switch {
		case d.known != nil && d.known != s.Pod, d.StaleNAT, !in.metStoppedPod(d, s), s.cameBeforeStop(d):
			return 0
		case d.Start > s.Unrouted()+usualLag && in.beyondSlowRoutes(d):
			return 0
		case metSilence(d):
			return max(rareChance, in.staleRate, d.class.rate)
		}
		return max(rareChance, d.class.rate)
	})
	if in.staleRate > 0 && from > s.Unrouted()+usualLag && odds < convincing {
		return 0
	}
	return until
}

func sinceDeletion(d *Drop) time.Duration { return d.Start - d.Pods[0].Deleted.To }

// typicalStop says how soon after deletion pods stopped accepting.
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
	return "within " + words.Duration(median(stops))
}
