package cause

import (
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// rejectsWhileDraining: it answered errors after its signal while still routed to.
var rejectsWhileDraining = cause{
	name: "rejects-while-draining", event: deleted, afterSignal: true,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if !in.answeredWhileStopping(d, s, s.Signalled.From) {
			return ruledOut
		}
		found := in.asked(d, s)
		if found == possible && in.strays(d) {
			return ruledOut
		}
		if found == possible && d.Start <= s.Unrouted()+usualLag && s.Checked && in.standsOut(d) {
			return plausible // it was accepting, so no refusal explains a proxy's error
		}
		return found
	},
	advise: func(in *inquiry, f *Finding) {
		f.Evidence = fmt.Sprintf("After the stop signal, %s answered %s to requests that still arrived, up to %s after deletion.",
			words.Count(len(f.Pods), "pod"), errorsOf(f.Drops), words.Duration(latest(f.Drops, sinceDeletion)))
		cure, caveat := in.whileDraining(), healthCaveat(f.Drops)
		fresh := filter(f.Drops, func(d *Drop) bool {
			return !d.Reused && !in.proxied() || in.proxied() && d.Start <= d.Pods[0].Unrouted()+in.lag
		})
		if len(fresh) == 0 {
			f.Fix = caveat + "These came on kept connections, which no sleep moves, so only the application can mend it: " + cure
			return
		}
		in.adviseSleep(f, latest(fresh, sinceDeletion), "so that routes have dropped the pod before it starts to refuse work")
		f.Fix = caveat + f.Fix + " Kept connections need a change in the application: " + cure
	},
}

// answeredWhileStopping reports whether the pod can have given d's bad answer between a signal and its exit.
func (in *inquiry) answeredWhileStopping(d *Drop, s *suspect, signal time.Duration) bool {
	if !d.is(badAnswer) || d.End < signal-in.Slack || d.Start > s.Exited.To+in.Slack || !in.mayReach(d, s) {
		return false
	}
	keptOpen := d.Reused && !in.proxied() || d.known != nil
	return keptOpen || s.Port(s.Spec.Port, in.attempt(d))&timeline.Open != 0
}
