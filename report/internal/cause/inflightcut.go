package cause

import (
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// inFlightCut: a pod exited on its stop signal without finishing its requests.
var inFlightCut = cause{
	name: "in-flight-cut", event: deleted, afterSignal: true,
	scope: scope{path.Cut | path.Hang, (*analysis).isStopping, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if a.endedAtKill(d, p) || a.outlivedEndpoint(d, p) {
			return ruledOut
		}
		return a.cutByStop(d, p)
	},
	explain: func(a *analysis, f *Finding) {
		f.Lag, f.Longest = f.Drops.lag(), max(a.Total.Latency.Quantile(0.99), f.Drops.longest())
		f.addf("%s stopped on the signal with requests unfinished%s. Requests take up to %s.", f.podCount(), f.exitCodes(), words.Duration(f.Longest))
	},
}

// cutByStop weighs the evidence that the pod's stop closed d's connection.
func (a *analysis) cutByStop(d *path.Drop, p *candidate) strength {
	if !p.Deleted.Happened() || !p.MayHaveGot(d) {
		return ruledOut
	}
	// When a pod's network is removed, its open connections get no reset, and so hang.
	networkRemoved := d.Start <= p.Exited.To+a.CloseSlack && p.Exited.From <= d.Start+2*a.RoundTrip+a.CloseSlack
	// A failure after the exit is blamed on the pod only if the connection is known to have reached it.
	afterExit := d.End > p.Exited.To+a.CloseSlack && d.Reached == nil
	sentAfterStop := d.Start > p.Stopped.To+a.Slack
	atStop := timeline.Span{From: p.Stopped.From - a.Slack, To: p.Stopped.To + a.CloseSlack}.Holds(d.End)
	switch {
	case d.Is(path.Hang) && networkRemoved && (a.KeptToPod(d) || d.Reached != nil):
		return possible
	case !d.Is(path.Cut), afterExit, d.End < p.Signalled.From-a.Slack:
		return ruledOut
	case sentAfterStop && (!d.Reused && !a.Proxied || d.Is(path.Refusal) && !a.WasWorkedOn(d)):
		return ruledOut // a stopped pod would not have accepted the connection
	case d.Reached != nil, atStop && !p.BeganBeforeStop(d):
		return strong
	case d.End >= p.Exited.From && !p.BeganBeforeStop(d):
		return plausible
	}
	return possible
}
