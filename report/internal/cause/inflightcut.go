package cause

import (
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// AcceptQueue marks connections that were reset while they waited to be accepted.
const AcceptQueue Variant = "accept-queue"

// inFlightCut: on its stop signal, a pod closed connections whose requests it had not finished.
var inFlightCut = cause{
	name: "in-flight-cut", event: deleted, afterSignal: true,
	scope: scope{path.Cut | path.Hang, (*analysis).isStopping, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if a.endedAtKill(d, p) || a.outlivedEndpoint(d, p) {
			return ruledOut
		}
		return a.cutByStop(d, p)
	},
	seen: (*analysis).sawCut,
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		return append(a.cutClues(d, p), against(a.endedAtKill(d, p), "it lasted until the pod was killed"),
			against(a.outlivedEndpoint(d, p), "it came on a kept connection, after the pod had left the Service"))
	},
	explain: func(a *analysis, f *Finding) {
		pod, view := f.Pod, f.Pod.ServerView()
		f.Lag, f.Longest = f.Drops.lag(), max(a.Total.Latency.Quantile(0.99), f.Drops.longest())
		if acceptedUntilKilled(pod) {
			how := "cut requests on the stop signal but did not stop"
			if view.Reloaded {
				how = "took the stop signal for a reload, and replaced the workers that had requests"
			}
			f.addf("%s %s, then accepted for %s more, until killed.", f.podCount(), how, words.Duration(pod.Stopped.From-pod.SignalAt))
		} else {
			f.addf("%s stopped on the signal with requests unfinished%s.", f.podCount(), f.exitCodes())
		}
		f.addf("Requests take up to %s.", words.Duration(f.Longest))
		waited := f.Drops.Mostly(func(d *Drop) bool {
			return !d.Reused && d.Error != recording.EOF && d.Error != recording.Truncated && d.Pods[0].Queued(d.Span()) > 0
		})
		if waited {
			f.Variant = AcceptQueue
			f.addf("Connections were waiting to be accepted, and closing the listener reset them.")
		}
		f.describeFirstProcess()
	},
}

// sawCut reports whether d is known to have been cut, at a stop that was observed.
func (a *analysis) sawCut(d *path.Drop, p *candidate) bool { return a.hopKnown(d) && p.Checked }

func (a *analysis) cutClues(d *path.Drop, p *candidate) []Clue {
	return []Clue{
		symptomClue(d, path.Cut, "a connection that was closed during the request"), reachedClue(d), signalClue(d, p),
		clue(a.endedWithProcess(d, p), "a process of the server ended just then", ""),
		against(!p.MayHaveGot(d), "its connection was not routed to this pod"),
		against(d.Start > p.Stopped.To+a.Slack && !d.Reused, "the pod had stopped accepting before it arrived"),
		against(d.End > p.Exited.To+a.CloseSlack, "the pod had exited before it failed"),
	}
}

// endedWithProcess reports whether d failed as the inside view saw the server, or one of its workers, end.
func (a *analysis) endedWithProcess(d *path.Drop, p *candidate) bool {
	view, failed := p.ServerView(), timeline.At(d.End).Widen(a.CloseSlack)
	return view.Stopped.Meets(failed) || failed.MeetsAny(view.Exits)
}

// cutByStop weighs the evidence that the pod's stop closed d's connection.
func (a *analysis) cutByStop(d *path.Drop, p *candidate) strength {
	if !p.Deleted.Happened() || !p.MayHaveGot(d) {
		return ruledOut
	}
	// When a pod's network is removed, its open connections get no reset, and so hang.
	networkRemoved := d.Start <= p.Exited.To+a.CloseSlack && p.Exited.From <= d.Start+2*a.Work+a.CloseSlack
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
	case d.Reached != nil, (atStop || a.endedWithProcess(d, p)) && !p.BeganBeforeStop(d):
		return strong
	case d.End >= p.Exited.From && !p.BeganBeforeStop(d):
		return plausible
	}
	return possible
}
