package cause

import (
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// closeDelay is how long a close may take to reach the prober, through a proxy or a busy machine.
const closeDelay = 40 * time.Millisecond

// inFlightCut: it exited on its signal without finishing requests.
var inFlightCut = cause{
	name: "in-flight-cut", event: deleted, afterSignal: true,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if in.killedUnder(d, s) || in.outlivedEndpoint(d, s) {
			return ruledOut
		}
		return in.cutBy(d, s)
	},
	advise: func(in *inquiry, f *Finding) {
		longest := max(in.Total.Latency.Quantile(0.99), latest(f.Drops, func(d *Drop) time.Duration { return d.Failed - d.Start }))
		f.Evidence = fmt.Sprintf("%s stopped on the signal with requests unfinished%s. Requests take up to %s.",
			words.Count(len(f.Pods), "pod"), exitCodes(f.Pods), words.Duration(longest))
		cure := ": on its stop signal it should finish its requests before it exits."
		stop := in.properStop(f.Drops)
		if stop != "" {
			cure = ". " + stop
		}
		f.Fix = "Only the application can mend this" + cure
		// These protocols keep their connections, and no sleep stops requests from coming on those.
		onlyKept := stop != "" && !in.proxied() && count(f.Drops, func(d *Drop) bool { return !d.Reused }) == 0
		// A sleep that outlasts the routes covers short requests too. One that outlasts long requests only hides the fault.
		if pod := f.Pods[0]; !onlyKept && !in.routesToAnyPod() && (pod.Server().Sleep() < usualLag || pod.HookFailed) {
			lag := max(time.Second, latest(f.Drops, sinceDeletion))
			in.adviseSleep(f, lag+min(longest, time.Second), "so that requests have stopped coming before the signal does")
			f.Fix += " The full cure is in the application" + cure
		}
		if php, is := in.php(f.Pods[0]); is && stop == "" {
			f.Fix += fmt.Sprintf(" %s stop it with SIGQUIT, as SIGTERM kills its workers at once, and set "+
				"process_control_timeout = %ds in its [global] section, as the default of 0 waits for nothing.",
				php, wholeSeconds(2*longest+time.Second))
		}
	},
}

// cutBy weighs whether the pod's stopping is what closed d's connection.
func (in *inquiry) cutBy(d *Drop, s *suspect) strength {
	if !s.Deleted.Happened() || !in.mayReach(d, s) {
		return ruledOut
	}
	margin := in.Slack + closeDelay
	if d.is(hang) && !d.is(cut) {
		// A network that is torn down under a connection sends nothing.
		vanished := d.Start <= s.Exited.To+margin && s.Exited.From <= d.Start+2*in.usualLatency+margin
		if vanished && (d.Reused && !in.proxied() || d.known != nil) {
			return possible
		}
		return ruledOut
	}
	// Only the pod that a connection is known to have reached can reset it after the exit.
	late := d.End > s.Exited.To+margin && d.known == nil
	arrivedAfterStop := !d.Reused && !in.proxied() && d.Start > s.Stopped.To+in.Slack
	if !d.is(cut) || late || arrivedAfterStop || d.End < s.Signalled.From-in.Slack {
		return ruledOut
	}
	atStop := timeline.Span{From: s.Stopped.From - in.Slack, To: s.Stopped.To + margin}.Holds(d.End)
	switch {
	case d.is(refusal) && d.Start > s.Stopped.To+in.Slack && !in.wasWorkedOn(d):
		return ruledOut
	case d.known != nil, atStop && !s.cameBeforeStop(d):
		return strong
	case d.End >= s.Exited.From && !s.cameBeforeStop(d):
		return plausible
	}
	return possible
}
