package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// keepaliveCut: a reused connection outlived the pod's endpoint, and was closed during a request.
var keepaliveCut = cause{
	name: "keepalive-cut", event: deleted, afterSignal: true,
	scope: scope{path.Cut | path.Hang, (*analysis).isStopping, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if a.endedAtKill(d, p) || !a.outlivedEndpoint(d, p) {
			return ruledOut
		}
		return a.cutByStop(d, p)
	},
	explain: func(a *analysis, f *Finding) {
		whose, lag := "Kept", words.Duration(f.Drops.lag())
		if a.Proxied {
			whose = "The proxy's kept"
		}
		if !a.Protocol.HasCloseFrame() || !slices.ContainsFunc(f.Drops, (*Drop).OnHeldWebSocket) {
			f.addf("%s connections still carried requests %s after deletion, when %s closed them%s.", whose, lag, f.podCount(), f.exitCodes())
			return
		}
		how := "were cut with no close frame"
		if slices.ContainsFunc(f.Drops, func(d *Drop) bool { return d.Error != recording.WSCut }) {
			how = "ended in " + f.Drops.errors()
		}
		f.addf("Held WebSockets %s, up to %s after deletion, as %s stopped%s.", how, lag, f.podCount(), f.exitCodes())
	},
}

// outlivedEndpoint reports whether d was sent on a kept connection, well after the pod lost its endpoint.
func (a *analysis) outlivedEndpoint(d *path.Drop, p *candidate) bool {
	const wellAfter = 500 * time.Millisecond
	switch {
	case d.OnHeldWebSocket():
		return true // it would have stayed open through any preStop sleep
	case !a.Proxied:
		return d.Reused && d.Start > p.Unrouted() && d.Failed > p.Unrouted()+wellAfter
	}
	// If the proxy had still made new connections to the pod, some would have failed after its stop.
	// That test works only when no stale NAT entries cause failures like those.
	return p.UnusuallyLate(d) && p.RacedUntil == 0 && a.StaleRate == 0
}
