package path

import (
	"net/http"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// convincing is the log of odds of about 1,000 to 1.
const convincing = 7.0

// Unregistered is a time in which nothing got through the proxy, when only new pods were in the Service.
type Unregistered struct {
	timeline.Span
	// Ended is set when requests succeeded again.
	Ended bool
	// PodsAnswered is set when the new pods answered direct requests well meanwhile.
	PodsAnswered bool
}

// mayLackPod reports whether d is what a proxy or a load balancer gives when it has no pod to try.
func (p *Path) mayLackPod(d *Drop) bool {
	switch {
	case d.NoBackend:
		return true
	case d.Reached != nil, d.Named, d.Upstream != "", d.Author == recording.Application, d.Took() > retransmit && d.Stage != recording.Connecting:
		return false
	}
	return d.Stage == recording.Connecting || d.Is(Refusal) || d.HasStatus(http.StatusServiceUnavailable, http.StatusNotFound)
}

// findUnregistered gives the symptom NoPod to the drops of a proxy that had not yet begun to use the new pods.
func (p *Path) findUnregistered() {
	p.Unregistered.Span = timeline.At(timeline.Never)
	from, oldStopped := p.FirstNewReady, time.Duration(0)
	for _, pod := range p.Pods {
		if pod.Old && len(pod.Routed) > 0 {
			from, oldStopped = max(from, pod.Unrouted()), max(oldStopped, pod.Stopped.To)
		}
	}
	if !p.Proxied || from >= timeline.Never {
		return
	}
	drops := p.firstOutage(p.DropsBefore(from - p.Slack))
	// A good answer after every old pod had stopped shows that the proxy had the new ones.
	if len(drops) == 0 || p.During(timeline.Span{From: oldStopped, To: drops[0].Start}).Balanced > 0 {
		return
	}
	u := Unregistered{Span: timeline.Span{From: drops[0].Start, To: drops[len(drops)-1].Start}}
	u.Ended = p.During(timeline.Span{From: u.To, To: p.Length}).Balanced > 0
	good, bad := p.askedNewPods(u.Span)
	u.PodsAnswered = good > 0 && bad == 0
	p.Unregistered = u

	// Had the proxy used new pods that fail, some requests would have failed while the old pods still served.
	servedBeside := p.During(timeline.Span{From: p.FirstNewReady + UsualLag/2, To: u.From}).Balanced
	unused := u.Ended && float64(servedBeside)*p.onePodShare(u.From) > convincing
	for i := range drops {
		d := &drops[i]
		// A 502 more often stands for a dead pod that the proxy still holds.
		ownPage := !d.HasStatus(http.StatusBadGateway) && d.Class.during(timeline.Span{From: p.Trigger, To: from - p.Slack}) == 0
		switch {
		case !p.mayLackPod(d), !d.NoBackend && bad > 0:
		case d.NoBackend, ownPage && (u.PodsAnswered || unused):
			d.Symptom = NoPod
		// Routes to dead pods would have left the new pods their share, so either those failed or they were not tried.
		case u.Ended && ownPage && p.newPodsListened(d.Start):
			d.Symptom = d.Symptom&BadAnswer | NoPod
		case u.Ended:
			d.Symptom |= NoPod
		}
	}
}

// firstOutage returns the first series of drops, from an index on, that has no good request within it and may be for lack of a pod.
func (p *Path) firstOutage(from int) []Drop {
	for to := from; from < len(p.Drops); from = to {
		for to++; to < len(p.Drops) && p.goodBefore[to] == 0; {
			to++
		}
		drops := p.Drops[from:to]
		// Even if half of all requests failed by chance, such a series would be rarer than one in 1,000.
		const long = 10
		if slices.ContainsFunc(drops, func(d Drop) bool { return d.NoBackend || len(drops) >= long && p.mayLackPod(&d) }) {
			return drops
		}
	}
	return nil
}

func (p *Path) newPodsListened(t time.Duration) bool {
	return !slices.ContainsFunc(p.Pods, func(pod *timeline.Pod) bool { return pod.New && pod.FirstRouted.From <= t && pod.Accepting.To > t })
}

func (p *Path) askedNewPods(during timeline.Span) (good, bad int) {
	for _, pod := range p.Pods {
		if pod.New && pod.FirstRouted.Happened() {
			itsGood, itsBad := pod.Asked(timeline.Span{From: max(during.From, pod.FirstRouted.To), To: min(during.To, pod.Deleted.From)})
			good, bad = good+itsGood, bad+itsBad
		}
	}
	return good, bad
}

// clearsPods reports whether the new pods answered so many direct requests well that an error's rate cannot be theirs.
func (p *Path) clearsPods(c *ErrorClass) bool {
	during := timeline.Span{From: p.Steady.From, To: c.last()}
	good, bad := p.askedNewPods(during)
	return p.Proxied && !c.byApplication && bad == 0 && float64(good*c.InSteady) > convincing*float64(max(1, p.During(during).Sent))
}

// FrontLags returns the longest that a proxy's log shows it to have taken to use a new pod, and to give up a stopping one.
// Either is Never if the log does not show it.
func (p *Path) FrontLags() (adds, drops time.Duration) {
	adds, drops = -timeline.Never, -timeline.Never
	for _, pod := range p.Pods {
		switch {
		case !pod.Proxied.Happened():
		case pod.New && pod.FirstRouted.Happened():
			adds = max(0, adds, pod.Proxied.From-pod.FirstRouted.To)
		case pod.Unrouted() < timeline.Never:
			drops = max(0, drops, pod.Proxied.To-pod.Unrouted())
		}
	}
	return adds.Abs(), drops.Abs()
}

// mayBePodsOwnPage reports whether a proxy's error page may have come from within a pod, where the same program may run.
func (p *Path) mayBePodsOwnPage(author string) bool {
	if known, cached := p.podAuthors[author]; cached {
		return known
	}
	read, runs := false, false
	for _, pod := range p.Pods {
		read = read || len(pod.Inside) > 0
		runs = runs || len(pod.Spec.Containers) > 1 || pod.ServerView().Server().Runs == author
	}
	p.podAuthors[author] = runs || !read
	return runs || !read
}
