package path

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// A connection to a dead pod leaves a NAT entry, and a later connection from the same source port follows it.
const (
	// natLifetime is how long an unanswered NAT entry lives.
	natLifetime = 2 * time.Minute
	// staleChance is the share of new connections assumed to meet a stale entry after a bad rollout.
	staleChance = 0.02
	// Stale entries catch only some source ports, so if more than mostStale of the requests fail, something else is wrong.
	mostStale = 0.35
)

// LeftByEarlierRollout reports whether d seems to have followed a NAT entry from before this run.
func (p *Path) LeftByEarlierRollout(d *Drop) bool {
	return d.StaleNAT || p.EarlierStops && d.MetSilence() && d.Class.rate < mostStale
}

// MayBeStale reports whether d may have followed a NAT entry that a race in this run left.
func (p *Path) MayBeStale(d *Drop) bool {
	return (d.MetSilence() || d.Is(Silence) && d.Class.mostlySlow()) && d.Start > p.FirstRace &&
		float64(d.Class.InSteady) < mostStale*float64(p.During(p.Steady).Sent)
}

// estimateStaleRate uses the unanswered connections of the baseline. It also uses those that last to the end
// of the run, if there are too few of them for slow routes to be the reason.
func (p *Path) estimateStaleRate() {
	for _, d := range p.Drops {
		if p.EarlierStops && p.LeftByEarlierRollout(&d) {
			p.StaleRate = max(p.StaleRate, staleChance, d.Class.rate)
		}
	}
	whole, last := p.silenceFrom(p.Steady.From)
	// Slow routes may still fail early in the steady span, so its second half is the better measure of what stays.
	late, _ := p.silenceFrom((p.Steady.From + p.Steady.To) / 2)
	if late > 0 && whole < 0.6*p.shareIfRoutesLasted(last) {
		p.StaleRate = max(p.StaleRate, min(whole, late))
	}
}

// silenceFrom returns the share of new connections that went unanswered from a time on, and when the last of them was sent.
func (p *Path) silenceFrom(from time.Duration) (share float64, last time.Duration) {
	silent := 0
	for _, d := range p.dropsFrom(from) {
		if d.MetSilence() {
			silent, last = silent+1, d.Start
		}
	}
	answered := p.During(timeline.Span{From: from, To: p.Steady.To}).Balanced
	return float64(silent) / float64(max(1, silent+answered)), last
}

// shareIfRoutesLasted is the share of the steady span's new connections that would have gone to dead pods,
// if every route lagged long enough to explain a drop at last.
func (p *Path) shareIfRoutesLasted(last time.Duration) float64 {
	lag, dead := p.shortestLagFor(last), 0.0
	for _, pod := range p.Pods {
		if pod.Stopped.Happened() && pod.Unrouted() < last {
			dead += max(0, float64(pod.Unrouted()+lag-p.Steady.From)/float64(max(1, p.Steady.To-p.Steady.From)))
		}
	}
	return dead / (dead + float64(max(1, p.ReadyAt(p.Steady.From))))
}

// PortUse is what a source port shows of whether an unanswered connection followed a NAT entry.
type PortUse uint8

const (
	UnknownPort PortUse = iota
	// FreshPort: no earlier connection left an entry for it.
	FreshPort
	// RepeatedPort: an earlier connection from it went unanswered, and that one's entry is still there.
	RepeatedPort
)

// compareSourcePorts needs the entries to be the prober's own, and so a direct route.
func (p *Path) compareSourcePorts() {
	if p.Proxied || p.StaleRate == 0 {
		return
	}
	type source struct{ sender, port int }
	unanswered, known, unknown := map[source]*Drop{}, 0, 0
	for i := range p.Drops {
		d := &p.Drops[i]
		switch {
		case !d.MetSilence():
			continue
		case d.Port == 0:
			unknown++
			continue
		}
		from := source{d.Source, d.Port}
		d.EntryLeftBy = int32(i)
		switch last, repeated := unanswered[from]; {
		case d.Reached != nil:
		case repeated && d.Start < last.Start+natLifetime:
			d.PortUse, d.EntryLeftBy = RepeatedPort, last.EntryLeftBy
		// With nine ports in ten known, and staleChance against a pod's share of a quarter, under 1% of these are wrong.
		case !p.EarlierStops && d.Class.Before == 0 && 9*unknown <= known:
			d.PortUse = FreshPort
		}
		unanswered[from], known = d, known+1
	}
}
