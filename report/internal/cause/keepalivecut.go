package cause

import (
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

// keepaliveCut: a reused connection outlived endpoint removal and was closed under a request.
var keepaliveCut = cause{
	name: "keepalive-cut", event: deleted, afterSignal: true,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if in.killedUnder(d, s) || !in.outlivedEndpoint(d, s) {
			return ruledOut
		}
		return in.cutBy(d, s)
	},
	advise: func(in *inquiry, f *Finding) {
		whose := "Kept connections"
		if in.proxied() {
			whose = "The proxy's kept connections"
		}
		f.Evidence = fmt.Sprintf("%s still carried requests %s after deletion, when %s closed them%s.",
			whose, words.Duration(latest(f.Drops, sinceDeletion)), words.Count(len(f.Pods), "pod"), exitCodes(f.Pods))
		f.Fix = "Only the application can mend this, as no sleep moves an established connection. On its stop signal it " +
			"should go on answering for 2 s or more with \"Connection: close\", finish those requests, and only then exit."
		if stop := in.properStop(f.Drops); stop != "" {
			f.Fix = "Only the application can mend this, as no sleep moves an established connection. " + stop
			if count(f.Drops, wasHeld) > 0 {
				f.Evidence = describeHeld(f)
			}
		} else if php, is := in.php(f.Pods[0]); is {
			f.Fix = fmt.Sprintf("No sleep moves an established connection. %s turn kept connections off in its client "+
				"(fastcgi_keep_conn in nginx), or stop it with SIGQUIT and set process_control_timeout = %ds.",
				php, wholeSeconds(2*in.Total.Latency.Quantile(0.99)+time.Second))
		}
	},
}

// outlivedEndpoint reports whether d was sent on a kept connection, well after the pod lost its endpoint.
func (in *inquiry) outlivedEndpoint(d *Drop, s *suspect) bool {
	const wellAfter = 500 * time.Millisecond
	if wasHeld(d) {
		return true // however soon it ended, no sleep would have saved it
	}
	if !in.proxied() {
		return d.Reused && d.Start > s.Unrouted() && d.Failed > s.Unrouted()+wellAfter
	}
	// Had the proxy still made new connections to the pod, some would have failed after its stop.
	// Among the failures of stale entries, those would not show.
	return d.Start > s.Unrouted()+usualLag && s.racedUntil == 0 && in.staleRate == 0
}
