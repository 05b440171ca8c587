package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// WarmingUp marks new pods that were listening but gave bad answers.
const WarmingUp Variant = "warming-up"

// notReady: a new pod got traffic before it could serve.
var notReady = cause{
	name: "not-ready", event: becameReady,
	scope: scope{path.NoConnection | path.BadAnswer | path.Hang, mayBeStarting, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if !p.New || p.FirstRouted.From > a.Attempt(d).To || d.Start > p.Signalled.From || !p.MayHaveGot(d) {
			return ruledOut
		}
		if a.notListening(d, p) {
			return strong
		}
		return a.warmingUp(d, p)
	},
	seen: func(a *analysis, d *path.Drop, p *candidate) bool { return p.Checked || !a.notListening(d, p) },
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		if !p.New || !p.FirstRouted.Happened() {
			return []Clue{{Text: "the pod was not a new one that took traffic"}}
		}
		return []Clue{
			{p.FirstRouted.From <= d.End && mayBeStarting(a, p, d.Span()), "it arrived " + offset(d.Start, p.FirstRouted.To) + " the pod became ready"},
			reachedClue(d), askedClue(a, d, p),
			clue(a.notListening(d, p), "the pod was not yet listening", ""),
			against(d.Is(path.NoConnection) && p.Checked && d.Start > p.Accepting.To+a.Slack, "the pod's port was open"),
			against(d.Class.Lasting, "the error went on after the rollout"),
		}
	},
	explain: func(a *analysis, f *Finding) {
		f.Lag = f.Drops.greatest(func(d *Drop) time.Duration { return d.Start - d.Pods[0].Created })
		pods := words.Count(len(f.Pods), "new pod")
		wait := words.Duration(f.Drops.greatest(func(d *Drop) time.Duration { return d.Start - d.Pods[0].FirstRouted.To }))
		if f.Drops.Mostly(func(d *Drop) bool { return !a.notListening(d.Drop, a.candidates[d.Pods[0]]) }) {
			f.Variant = WarmingUp
			f.addf("%s gave %s for up to %s after becoming ready.", pods, f.Drops.errors(), wait)
		} else {
			f.addf("%s got connections before listening, for up to %s after becoming ready.", pods, wait)
		}
		if f.Pod.NeverListened() {
			f.addf("%s never listened on port %d during the run.", f.Pod.Name, f.Pod.Spec.Port)
		}
		switch probe := f.Pod.Server().Readiness; {
		case a.RoutesToUnreadyPods():
		case probe == nil:
			f.addf("There is no readiness probe.")
		default:
			f.addf("The %s readiness probe passed too early.", probe.Kind)
		}
	},
}

func mayBeStarting(a *analysis, p *candidate, during timeline.Span) bool {
	return p.New && (during.From <= p.startingUntil() || p.Checked && during.From <= p.Accepting.To+a.Slack ||
		p.firstFailing > 0 && during.From <= p.firstFailuresEnd())
}

// startingUntil is how long a drop's time alone can tie it to the pod's start.
func (p *candidate) startingUntil() time.Duration {
	return max(p.unreadyUntil, p.FirstRouted.To+path.UsualLag)
}

// notListening reports whether d failed because the pod had not yet opened its port.
func (a *analysis) notListening(d *path.Drop, p *candidate) bool {
	switch {
	case !d.Is(path.NoConnection) || a.KeptToPod(d):
		return false
	case p.Checked:
		return d.Start <= p.Accepting.To+a.Slack && p.PortExplains(d) && (p.Accepting.From > p.Created || !a.probeTestsPort(p))
	}
	// With no direct checks, the time alone cannot tell this from the stop of the pod that it replaces, so the spec must allow it.
	return d.Is(path.Refusal) && !a.probeTestsPort(p) && (d.Reached != nil || d.Start <= p.startingUntil())
}

// probeTestsPort reports whether a probe keeps traffic from the pod until its port is open.
func (a *analysis) probeTestsPort(p *candidate) bool {
	server := p.Server()
	tests := func(probe *recording.Probe) bool { return probe != nil && probe.Port == p.Spec.Port && probe.Port != 0 }
	return !a.RoutesToUnreadyPods() && (tests(server.Readiness) || tests(server.Startup))
}

// warmingUp weighs the evidence that a bad answer or a hang came from a pod that was listening, and later served well.
func (a *analysis) warmingUp(d *path.Drop, p *candidate) strength {
	if !d.Is(path.BadAnswer|path.Hang) || !p.MayAccept(a.Attempt(d)) || a.InBacklog(d) {
		return ruledOut
	}
	failedAtFirst := p.firstFailing > 0 && p.Answers[0].Error == d.Error &&
		(p.recovered || !d.Class.Lasting && p.firstFailing == len(p.Answers))
	switch {
	case failedAtFirst && d.Start <= p.firstFailuresEnd():
		return strong
	case failedAtFirst, d.Class.Lasting, d.Start > p.startingUntil(), d.Is(path.BadAnswer) && a.askedDirectly(d, p) == ruledOut:
		return ruledOut
	case d.Reached != nil && d.Is(path.BadAnswer) && d.Class.Before == 0 && !a.HadFewerPods(d.Start):
		return strong
	case d.Reached != nil:
		return plausible
	case d.Class.JustBeforeNew > 0 && d.Reached == nil:
		return ruledOut // the error began before any new pod took traffic
	case d.Class.InSteady > 0 && d.Start > p.unreadyUntil:
		return ruledOut // the error also occurs when no pod is starting
	case d.MetSilence() && (d.Start > a.FirstRace || d.Start > a.FirstStop && d.Start > p.unreadyUntil):
		return ruledOut // a proxy's time-out more often means a route to a pod that has gone
	}
	return possible
}

func (p *candidate) countFirstFailures() {
	const enough = 8
	if len(p.Answers) == 0 || p.Answers[0].Error == "" {
		return
	}
	sameError := func(c timeline.Check) bool { return c.Error == p.Answers[0].Error }
	for p.firstFailing < len(p.Answers) && sameError(p.Answers[p.firstFailing]) {
		p.firstFailing++
	}
	later := p.Answers[p.firstFailing:]
	p.recovered = len(later) >= enough && !slices.ContainsFunc(later, sameError)
}

// firstFailuresEnd is when a direct request to the pod first got something other than its first error, or Never.
func (p *candidate) firstFailuresEnd() time.Duration {
	if p.firstFailing == len(p.Answers) {
		return timeline.Never
	}
	return p.Answers[p.firstFailing].To
}
