package cause

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

const (
	// longGone is how long after a pod is gone its route stops being a race.
	longGone = 15 * time.Second
	// staleChance is the share of new connections taken to meet a stale entry after a bad rollout.
	staleChance = 0.02
	// Stale entries catch some source ports. Where over mostStale of the requests fail, something else is wrong.
	mostStale = 0.35
)

// staleRoute: traffic went to a pod long gone, by a stale NAT entry or load balancer target.
var staleRoute = cause{
	name: "stale-route",
	inRun: func(in *inquiry, d *Drop) strength {
		switch {
		case d.StaleNAT, in.leftByEarlierRollout(d) && in.predatesTrigger(d):
			return certain
		case in.pinned && d.mayBeProxyError() && d.End >= in.firstStop-in.Slack:
			return certain
		case !metSilence(d) && !in.mayBeStale(d) || d.known != nil && d.Start < d.known.Gone:
			return ruledOut
		case !in.EarlierStops && d.Start < in.firstStop:
			return ruledOut
		case in.staleRate == 0 && in.mayBeRacing(d):
			return ruledOut
		case d.class.before > 0 && in.EarlierStops && in.staleRate > 0 && !in.mayBeRacing(d):
			return plausible
		}
		return possible
	},
	advise: func(in *inquiry, f *Finding) {
		if in.pinned {
			in.advisePinned(f)
			return
		}
		f.Evidence = fmt.Sprintf("%s got no answer at times when no stopping pod explains it.", words.Count(len(f.Drops), "new connection"))
		if confirmed := count(f.Drops, func(d *Drop) bool { return d.StaleNAT }); confirmed > 0 {
			f.Evidence += fmt.Sprintf(" The kernel sent %s of them by NAT entries left from earlier connections.", words.Number(confirmed))
		}
		if in.EarlierStops {
			f.Evidence += " Pods stopped shortly before this run, and a connection to a dead pod leaves its NAT entry for 2 minutes."
			f.Fix = "These fit an earlier rollout, not this one. Wait 2 minutes after a rollout that dropped requests, and run again."
			return
		}
		f.Evidence += " That fits a NAT entry, or a load balancer's target, that still points at a pod that has gone."
		f.Fix = "Mend any endpoint race first: its lost connections are what leave such entries. Behind a load balancer, " +
			"make the preStop sleep longer than it takes to drop a target."
	},
}

// metSilence leaves out a proxy's quick errors, which are far more often refusals.
func metSilence(d *Drop) bool { return d.is(silence) && !d.is(refusal) }

// leftByEarlierRollout reports whether d looks like the work of a NAT entry from before this run.
func (in *inquiry) leftByEarlierRollout(d *Drop) bool {
	return d.StaleNAT || in.EarlierStops && metSilence(d) && d.class.rate < mostStale
}

// estimateStaleRate goes by the baseline, and by silence that lasts to the end of the run and is
// thinner than routes as slow as that would make it.
func (in *inquiry) estimateStaleRate() (rate float64) {
	for i := range in.drops {
		if d := &in.drops[i]; in.leftByEarlierRollout(d) && in.EarlierStops {
			rate = max(rate, staleChance, d.class.rate)
		}
	}
	whole, last := in.silenceFrom(in.calm.From)
	// Slow routes race on into the calm, so its latter half is the better measure of what stays.
	late, _ := in.silenceFrom((in.calm.From + in.calm.To) / 2)
	if late > 0 && whole < 0.6*in.shareIfRoutesLasted(last) {
		rate = max(rate, min(whole, late))
	}
	return rate
}

// silenceFrom gives the share of new connections that met silence from then to the end of the run, and when the last did.
func (in *inquiry) silenceFrom(from time.Duration) (share float64, last time.Duration) {
	silent := 0
	for i := in.firstDropFrom(from); i < len(in.drops); i++ {
		if d := &in.drops[i]; metSilence(d) {
			silent, last = silent+1, d.Start
		}
	}
	answered := in.During(timeline.Span{From: from, To: in.calm.To}).Balanced
	return float64(silent) / float64(max(1, silent+answered)), last
}

// shareIfRoutesLasted is the part of the calm's new connections that would have gone to dead pods,
// had every route lagged as long as a drop at last needs.
func (in *inquiry) shareIfRoutesLasted(last time.Duration) float64 {
	lag, dead := in.shortestLagFor(last), 0.0
	for _, pod := range in.Pods {
		if pod.Stopped.Happened() && pod.Unrouted() < last {
			dead += max(0, float64(pod.Unrouted()+lag-in.calm.From)/float64(max(1, in.calm.To-in.calm.From)))
		}
	}
	return dead / (dead + float64(max(1, in.ReadyAt(in.calm.From))))
}

// mayBeStale reports whether a race in this run can have left the entry behind d.
func (in *inquiry) mayBeStale(d *Drop) bool {
	return (metSilence(d) || d.is(silence) && d.class.mostlyWaited()) && d.Start > in.firstRace &&
		float64(d.class.inCalm) < mostStale*float64(in.During(in.calm).Sent)
}

// mayHaveWaited reports whether d took too long for a refusal or an ordinary answer.
func (in *inquiry) mayHaveWaited(d *Drop) bool {
	return metSilence(d) || d.is(silence) && d.End-d.Start > 2*in.usualLatency+100*time.Millisecond
}

func (in *inquiry) mayBeRacing(d *Drop) bool {
	stopped, _ := in.suspectsOf(&endpointRace, d)
	return slices.ContainsFunc(stopped, func(s *suspect) bool { return endpointRace.inPod(in, d, s) != ruledOut })
}
