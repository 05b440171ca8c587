package cause

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

const (
	// usualLag is how long routes commonly outlive an endpoint. A longer lag must show in the drops.
	usualLag = 2 * time.Second
	// longestLag bounds that search, and is how long an unanswered NAT entry lives.
	longestLag = 2 * time.Minute
	// longestStart bounds how long after becoming ready a pod is suspected of still starting.
	longestStart = time.Minute
)

// inquiry is a run, with what the causes need to know of it as a whole.
type inquiry struct {
	*timeline.Run
	drops    []Drop
	suspects map[*timeline.Pod]*suspect
	// usualLatency is the baseline's median, and usualReady its count of endpoints.
	usualLatency time.Duration
	usualReady   int
	// firstNew and lastNew are when new pods first became ready, and firstStop when a pod first stopped.
	firstNew, lastNew, firstStop time.Duration
	// lag is the longest that routes were seen to outlive an endpoint.
	lag time.Duration
	// calm is the end of the run, from when no pod starts or stops any more.
	calm timeline.Span
	// staleRate is the share of new connections taken to meet stale NAT entries, or 0.
	staleRate float64
	// firstRace is when a pod first stopped and still got connections, which can leave such entries.
	firstRace time.Duration
	// stopsShowUntil is the last time at which the stop of a pod examined so far can have spoilt a request.
	stopsShowUntil time.Duration
	proxy          proxyErrors
	// pinned is set when a proxy in front kept the old pods' addresses.
	pinned bool
	// outages are the run's Empty spans, drawn out until a new connection got through again.
	outages []timeline.Span

	// anyLasting is set when any class is lasting.
	anyLasting bool
	// balanced follows drops, with the good balanced requests sent between each and the one before it.
	balanced []int

	lineup       lineup
	scratch      []match
	explanations map[explanationKey]*Explanation
}

// suspect is a pod, with how long the drops that began with each of its changes went on.
type suspect struct {
	*timeline.Pod
	// racedUntil is its last drop for a route that outlived it, or 0.
	racedUntil time.Duration
	// failingBeforeStop is what errorsBeforeStop gives.
	failingBeforeStop []*class
	// unreadyUntil is the last drop of a burst that began when it became ready, or 0.
	unreadyUntil time.Duration
	// crashedUntil follows Crashes.
	crashedUntil []time.Duration
	// firstFailing and firstMended are what firstAnswers gives for the error of its first answer.
	firstFailing int
	firstMended  bool
	// alone is a list of just this suspect.
	alone [1]*suspect
}

// failedAtFirst is firstAnswers without the search. With none failing, mended means nothing.
func (s *suspect) failedAtFirst(failure string) (failing int, mended bool) {
	if s.firstFailing == 0 || s.Answers[0].Error != failure {
		return 0, false
	}
	return s.firstFailing, s.firstMended
}

func newInquiry(run *timeline.Run) *inquiry {
	in := &inquiry{
		Run: run, drops: make([]Drop, len(run.Drops)), suspects: map[*timeline.Pod]*suspect{},
		usualLatency: run.ByPhase[0].Latency.Quantile(0.5), usualReady: run.ReadyAt(min(run.Trigger, run.Length)),
		firstNew: timeline.Never, firstStop: timeline.Never, firstRace: timeline.Never, lag: usualLag,
		balanced: make([]int, len(run.Drops)), lineup: lineup{byCause: map[*cause]*shortlist{}},
		explanations: map[explanationKey]*Explanation{},
	}
	for i := range run.Drops {
		r := &run.Drops[i]
		d := Drop{Drop: r, shape: in.shapeOf(r), known: r.Reached, Failed: r.End}
		if d.is(silence | hang) {
			d.Failed = r.Start
		}
		in.drops[i] = d
		in.balanced[i] = run.During(timeline.Span{From: run.Drops[max(0, i-1)].Start, To: r.Start}).Balanced
	}
	for _, pod := range run.Pods {
		if routed := pod.FirstRouted(); pod.New && routed.Happened() {
			in.firstNew, in.lastNew = min(in.firstNew, routed.From), max(in.lastNew, routed.To)
		}
		in.firstStop = min(in.firstStop, pod.Stopped.From)
	}
	in.findCalm()
	in.classify()
	in.staleRate = in.estimateStaleRate()
	in.proxy = in.findProxyErrors()
	in.pinned = in.isPinned()
	in.findOutages()
	byStop := func(a, b *timeline.Pod) int { return cmp.Compare(a.Stopped.From, b.Stopped.From) }
	for _, pod := range slices.SortedStableFunc(slices.Values(run.Pods), byStop) {
		in.suspects[pod] = in.examine(pod)
	}
	return in
}

func (in *inquiry) findCalm() {
	in.calm = timeline.Span{From: in.lastNew + usualLag, To: in.Sending.To + in.Interval()}
	for _, pod := range in.Pods {
		if pod.Exited.To < in.calm.To {
			in.calm.From = max(in.calm.From, pod.Exited.To+usualLag/2)
		}
	}
}

// nearEnd reports whether what was last seen at t may have gone on after the run.
func (in *inquiry) nearEnd(t time.Duration) bool {
	return t > in.calm.To-max(time.Second, 10*in.Interval())
}

func (in *inquiry) examine(pod *timeline.Pod) *suspect {
	s := &suspect{Pod: pod}
	s.alone[0] = s
	if len(pod.Answers) > 0 && pod.Answers[0].Error != "" {
		s.firstFailing, s.firstMended = firstAnswers(pod.Answers, pod.Answers[0].Error)
	}
	if len(pod.Routed) == 0 {
		return s
	}
	if pod.Stopped.Happened() {
		s.failingBeforeStop = in.errorsBeforeStop(s)
		if s.racedUntil = in.raceEnd(s); s.racedUntil > 0 {
			in.firstRace = min(in.firstRace, pod.Stopped.From)
		}
		stopped := min(pod.Stopped.To, pod.Stopped.From+usualLag)
		in.stopsShowUntil = max(in.stopsShowUntil, s.racedUntil, stopped+in.Slack+closeDelay)
		if pod.Unrouted() < timeline.Never && pod.Checked {
			in.lag = max(in.lag, min(s.racedUntil-pod.Unrouted(), in.shortestLagFor(s.racedUntil)))
		}
	}
	if pod.New {
		s.unreadyUntil, _ = in.burst(pod.FirstRouted().To+usualLag/2, longestStart, rareChance, func(d *Drop) float64 {
			return chanceIf(d.is(refusal|hang|badAnswer) && (d.known == nil || d.known == pod))
		})
	}
	for _, crash := range pod.Crashes {
		until, _ := in.burst(crash.When.To, longestStart, rareChance, func(d *Drop) float64 {
			return chanceIf(d.is(noConnection) && (d.known == nil || d.known == pod))
		})
		s.crashedUntil = append(s.crashedUntil, max(until, crash.When.To+usualLag))
	}
	return s
}

// shortestLagFor is the lag that a drop at t proves, whichever stopped pod it went to.
func (in *inquiry) shortestLagFor(t time.Duration) time.Duration {
	lag := timeline.Never
	for _, pod := range in.Pods {
		if pod.Stopped.From <= t && len(pod.Routed) > 0 {
			lag = min(lag, t-pod.Unrouted())
		}
	}
	return lag
}

// rareChance is the rate of stray failures allowed for where none was measured.
const rareChance = 0.001

func chanceIf(counts bool) float64 {
	if counts {
		return rareChance
	}
	return 0
}

// burst finds how long, from a time on, one pod's share of the new connections kept failing.
// chance gives the rate at which such a drop happens anyway, or 0 for a drop that does not count,
// and stray is the rate of all those that do.
// It returns when the burst's last drop was sent, or 0, and the log of the odds against chance.
func (in *inquiry) burst(from, longest time.Duration, stray float64, chance func(*Drop) float64) (until time.Duration, odds float64) {
	// A stretch of good requests that a failing pod would give once in 200 times ends the burst.
	// The longer the burst, the more chances it has had of such a stretch, so the longer that must be.
	const giveUp, perDrop = 5.3, 0.5
	counted := 0.0
	share := in.oneShare(from)
	goodOdds := math.Log((1 - share) / (1 - min(stray, share/2)))
	var sum, lastRate, dropOdds float64
	first := in.firstDropFrom(from)
	for i := first; i < len(in.drops) && in.drops[i].Start <= from+longest; i++ {
		d := &in.drops[i]
		good := in.balanced[i]
		if i == first {
			good = in.During(timeline.Span{From: from, To: d.Start}).Balanced
		}
		// The first test only saves the logarithm.
		if sum += float64(good) * goodOdds; sum < odds-giveUp && sum < odds-giveUp-2*math.Log1p(perDrop*max(0, counted-10)) {
			break
		}
		if rate := chance(d); rate > 0 {
			if counted++; rate != lastRate {
				lastRate, dropOdds = rate, math.Log(share/min(rate, share/2))
			}
			if sum += dropOdds; sum > odds {
				until, odds = d.Start, sum
			}
		}
	}
	return until, odds
}

func (in *inquiry) firstDropFrom(t time.Duration) int {
	return sort.Search(len(in.drops), func(i int) bool { return in.drops[i].Start >= t })
}

// oneShare is the part of the new connections that one pod too many gets.
func (in *inquiry) oneShare(at time.Duration) float64 {
	return 1 / float64(max(in.usualReady, in.ReadyAt(at), 1)+1)
}

// mayReach reports whether a drop's connection can have been routed to the pod, going by its
// endpoint and the lag seen in this run.
func (in *inquiry) mayReach(d *Drop, s *suspect) bool {
	opened := d.Start - d.ConnectionAge
	if d.known != nil {
		return true
	}
	if in.proxied() {
		return s.FirstRouted().From <= d.End // the proxy's own connection may be of any age
	}
	return s.FirstRouted().From <= opened+in.Slack && in.stillRouted(opened, s)
}

func (in *inquiry) stillRouted(at time.Duration, s *suspect) bool {
	// With no ready endpoint, kube-proxy goes on using the terminating ones.
	_, fallback := timeline.Find(in.outages, timeline.Span{From: at, To: at})
	return fallback || at <= max(s.Unrouted()+in.lag, s.racedUntil)
}
