package path

import (
	"math"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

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
