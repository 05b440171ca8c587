package path

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// Backend is a pod, with how long routes led to it.
type Backend struct {
	*timeline.Pod
	// RacedUntil is when the last drop was sent that a route still took to the pod after it had stopped, or 0.
	RacedUntil time.Duration

	failingBeforeStop []*ErrorClass
	path              *Path
}

// measureLags takes the pods in the order in which they stopped, as an earlier stop may explain the errors before a later one.
func (p *Path) measureLags() {
	p.Backends, p.Lag, p.FirstRace = map[*timeline.Pod]*Backend{}, UsualLag, timeline.Never
	var explainedUntil time.Duration
	byStop := func(a, b *timeline.Pod) int { return cmp.Compare(a.Stopped.From, b.Stopped.From) }
	for _, pod := range slices.SortedStableFunc(slices.Values(p.Pods), byStop) {
		b := &Backend{Pod: pod, path: p}
		p.Backends[pod] = b
		if len(pod.Routed) == 0 || !pod.Stopped.Happened() {
			continue
		}
		b.findErrorsBeforeStop(explainedUntil)
		if b.RacedUntil = b.raceEnd(); b.RacedUntil > 0 {
			p.FirstRace = min(p.FirstRace, pod.Stopped.From)
		}
		explainedUntil = max(explainedUntil, b.RacedUntil, min(pod.Stopped.To, pod.Stopped.From+UsualLag)+p.CloseSlack)
		if pod.Unrouted() < timeline.Never && pod.Checked {
			p.Lag = max(p.Lag, min(b.RacedUntil-pod.Unrouted(), p.shortestLagFor(b.RacedUntil)))
		}
	}
}

// shortestLagFor is the least lag that explains a drop at t, whichever stopped pod it went to.
func (p *Path) shortestLagFor(t time.Duration) time.Duration {
	lag := timeline.Never
	for _, pod := range p.Pods {
		if pod.Stopped.From <= t && len(pod.Routed) > 0 {
			lag = min(lag, t-pod.Unrouted())
		}
	}
	return lag
}

// findErrorsBeforeStop finds the errors that were already occurring when a pod stopped well after its endpoint was removed.
// It ignores drops until explainedUntil, which the stop of another pod may have caused.
func (b *Backend) findErrorsBeforeStop(explainedUntil time.Duration) {
	const justBefore, beyondChance = 500 * time.Millisecond, 3
	if b.Stopped.From-UsualLag/2 <= b.Unrouted() {
		return
	}
	counts, stop := map[*ErrorClass]int{}, b.Stopped.From-b.path.Slack
	for _, d := range b.path.dropsFrom(max(stop-justBefore, explainedUntil+1)) {
		if d.Start >= stop {
			break
		}
		if d.End < stop {
			if counts[d.Class]++; counts[d.Class] == beyondChance {
				b.failingBeforeStop = append(b.failingBeforeStop, d.Class)
			}
		}
	}
}

// BeganBeforeStop reports whether d's error was already occurring before the pod stopped, so that d says nothing of the stop.
func (b *Backend) BeganBeforeStop(d *Drop) bool {
	return d.Reached == nil && d.Is(Refusal) && slices.Contains(b.failingBeforeStop, d.Class)
}

func (b *Backend) raceEnd() time.Duration {
	p, from := b.path, min(b.Stopped.To, b.Exited.To)
	if from >= timeline.Never {
		from = b.Stopped.From
	}
	longest := natLifetime
	if p.StaleRate > p.onePodShare(from)/2 {
		longest = min(b.Unrouted(), from) + UsualLag - from // a longer lag cannot be seen among so many stale entries
	}
	until, odds := p.burst(from+p.Slack, longest, p.StaleRate, func(d *Drop) float64 {
		switch {
		case !b.mayBeTargetOf(d), d.StaleNAT, d.PortUse == RepeatedPort, !b.StoppedBefore(d), b.BeganBeforeStop(d), b.UnusuallyLate(d) && p.BeyondSlowRoutes(d):
			return 0
		case d.MetSilence() && d.PortUse != FreshPort:
			return max(rareChance, p.StaleRate, d.Class.rate)
		}
		return max(rareChance, d.Class.rate)
	})
	// Long odds are needed, so that stale NAT entries are not taken for a slow load balancer.
	if p.StaleRate > 0 && from > b.Unrouted()+UsualLag && odds < convincing {
		return 0
	}
	return until
}

func (b *Backend) mayBeTargetOf(d *Drop) bool { return d.Reached == nil || d.Reached == b.Pod }

// UnusuallyLate reports whether d was sent over UsualLag after the pod's endpoint was removed.
func (b *Backend) UnusuallyLate(d *Drop) bool { return d.Start > b.Unrouted()+UsualLag }

// StoppedBefore reports whether d is a new connection that failed as it would at this pod after its stop.
func (b *Backend) StoppedBefore(d *Drop) bool {
	p := b.path
	switch {
	case !b.Stopped.Happened() || len(b.Routed) == 0 || p.KeptToPod(d):
		return false
	case d.Upstream != "" && d.Reached != nil:
		return d.Is(NoConnection) && d.End >= b.Stopped.From-p.Slack
	case !p.Proxied && p.CrossedClose(d):
		return d.End >= b.Stopped.From-p.CloseSlack && d.Start-p.Setup() <= b.Stopped.To+p.CloseSlack
	case d.Error == recording.Reset && !d.Reused && d.Stage == recording.Waiting:
		// A listener that closes resets the connections that it had not yet accepted.
		return d.Start >= b.SignalAt && b.Stopped.Widen(p.CloseSlack).Holds(d.End) && !p.WasWorkedOn(d)
	case d.Is(Cut) && d.Start < b.Stopped.From-p.Slack:
		return false // the request was at the pod before it stopped
	}
	return p.Attempt(d).To >= b.Stopped.From && b.PortExplains(d)
}

// PortExplains reports whether the state of the pod's port would have given d's failure to connect.
func (b *Backend) PortExplains(d *Drop) bool {
	states := b.Port(b.Spec.Port, b.path.Attempt(d))
	return d.Is(Refusal) && states&timeline.Refusing != 0 || d.Is(Silence) && states&timeline.Silent != 0
}

// MayHaveGot reports whether d's connection can have been routed to the pod. For a drop whose pod is known, it is always true.
func (b *Backend) MayHaveGot(d *Drop) bool {
	switch {
	case d.Reached != nil:
		return true
	case b.path.Proxied:
		return b.FirstRouted.From <= d.End // the proxy's own connection may be of any age
	}
	opened := d.Start - d.ConnectionAge
	return b.FirstRouted.From <= opened+b.path.Slack && b.StillRouted(opened)
}

// StillRouted reports whether routes may not yet have dropped the pod at t.
func (b *Backend) StillRouted(t time.Duration) bool {
	// With no ready endpoint, kube-proxy goes on using the terminating ones.
	return t <= max(b.Unrouted()+b.path.Lag, b.RacedUntil) || timeline.At(t).MeetsAny(b.path.Outages)
}

// rareChance is the rate of unrelated failures that is assumed where none was measured.
const rareChance = 0.001

// BurstEnd returns when the last drop was sent of a burst that began at from, has one of the symptoms and
// may be this pod's. It returns 0 if there is no such burst, and looks a minute ahead at most.
func (b *Backend) BurstEnd(from time.Duration, symptoms Symptom) time.Duration {
	until, _ := b.path.burst(from, time.Minute, rareChance, func(d *Drop) float64 {
		if d.Is(symptoms) && b.mayBeTargetOf(d) {
			return rareChance
		}
		return 0
	})
	return until
}

// burst finds how long one pod's share of the new connections kept failing, by a sequential likelihood ratio test.
// chance gives the rate at which a drop like this happens anyway, or 0 to ignore the drop. noise is that rate for all
// such drops together. burst returns when the burst's last drop was sent, or 0, and the log of the odds against chance.
func (p *Path) burst(from, longest time.Duration, noise float64, chance func(*Drop) float64) (until time.Duration, odds float64) {
	// The burst ends at a series of good requests that a failing pod would allow once in 200 times (e^5.3).
	// A long burst has had more chances of such a series, so the limit grows with its count of drops.
	const giveUp, perDrop = 5.3, 0.5
	share := p.onePodShare(from)
	goodOdds := math.Log((1 - share) / (1 - min(noise, share/2)))
	var counted, sum, lastRate, dropOdds float64
	first := p.DropsBefore(from)
	for i := first; i < len(p.Drops) && p.Drops[i].Start <= from+longest; i++ {
		d, good := &p.Drops[i], p.goodBefore[i]
		if i == first {
			good = p.During(timeline.Span{From: from, To: d.Start}).Balanced
		}
		// The second comparison implies the first, which is there to avoid most calls of Log1p.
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

// onePodShare is the share of new connections that goes to one pod that is routed to beside the ready ones.
func (p *Path) onePodShare(at time.Duration) float64 {
	return 1 / float64(max(p.UsualReady, p.ReadyAt(at), 1)+1)
}
