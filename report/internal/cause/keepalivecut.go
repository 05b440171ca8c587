package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// IdleClose marks requests that failed as soon as they arrived, so that the server may never have taken them.
const IdleClose Variant = "idle-close"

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
	// Behind a proxy, even its log does not say whether its connection was a kept one.
	seen: func(a *analysis, d *path.Drop, p *candidate) bool { return !a.Proxied && a.sawCut(d, p) },
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		return append(a.cutClues(d, p), against(a.endedAtKill(d, p), "it lasted until the pod was killed"),
			clue(a.outlivedEndpoint(d, p), "only a kept connection can have brought it to the pod", "it did not need a kept connection to reach the pod"))
	},
	explain: func(a *analysis, f *Finding) {
		f.Longest = max(a.Total.Latency.Quantile(0.99), f.Drops.longest())
		// Either the server had the request and exited, or it closed an idle connection as the request came.
		if f.Drops.Mostly(func(d *Drop) bool { return a.CrossedClose(d.Drop) || !a.WasWorkedOn(d.Drop) && d.Took() < a.CloseSlack }) {
			f.Variant = IdleClose
		}
		whose, lag := "Kept", words.Duration(f.Drops.lag())
		if a.Proxied {
			whose = "The proxy's kept"
		}
		if !a.Protocol.HasCloseFrame() || !slices.ContainsFunc(f.Drops, (*Drop).OnHeldWebSocket) {
			f.addf("%s connections still carried requests %s after deletion, when %s closed them%s.", whose, lag, f.podCount(), f.exitCodes())
			f.describeFirstProcess()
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
	case d.Stage == recording.Reading:
		return false // the server was answering it, and cut that off
	case !a.Proxied:
		return d.Reused && (a.CrossedClose(d) || d.Start > p.Unrouted() && d.Failed > p.Unrouted()+wellAfter)
	}
	// If the proxy had still made new connections to the pod, some would have failed after its stop.
	// That test works only when no stale NAT entries cause failures like those.
	return p.UnusuallyLate(d) && p.RacedUntil == 0 && a.StaleRate == 0
}
