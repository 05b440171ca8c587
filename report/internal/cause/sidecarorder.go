package cause

import (
	"net/http"
	"slices"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// StartedLate marks a container that started too late. In the usual form, it stopped too early.
const StartedLate Variant = "started-late"

// sidecarOrder: a container was down while the serving container, which depends on it, took requests.
var sidecarOrder = cause{
	name:  "sidecar-order",
	scope: scope{path.BadAnswer, mayHaveContainerDown, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		_, found := a.containerDown(d, p)
		return found
	},
	seen: func(a *analysis, d *path.Drop, p *candidate) bool {
		down, _ := a.containerDown(d, p)
		return p.EverOpen(down) || d.End < p.Deleted.From || p.View(down.Name).Stopped.Happened()
	},
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		if len(p.Spec.Containers) < 2 {
			return []Clue{{Text: "the pod has one container"}}
		}
		down, found := a.containerDown(d, p)
		stopped := p.View(down.Name).Stopped
		return []Clue{
			symptomClue(d, path.BadAnswer, "an answer of the pod's"), reachedClue(d), askedClue(a, d, p),
			clue(found > ruledOut, "container "+down.Name+" may have been down", "no other container being down explains it"),
			clue(stopped.From <= d.End, "it failed "+offset(d.End, stopped.To)+" that container was seen to stop", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
		afterDeletion := func(d *Drop) bool { return d.Pods[0].Deleted.From <= d.End }
		drops := f.Drops.filter(afterDeletion)
		if 2*len(drops) < len(f.Drops) {
			f.Variant, drops = StartedLate, f.Drops.filter(func(d *Drop) bool { return !afterDeletion(d) })
		}
		f.Pod = drops[0].Pods[0]
		f.Container, _ = a.containerDown(drops[0].Drop, a.candidates[f.Pod])
		if f.Variant == StartedLate {
			f.addf("Container %s answered %s while %s, which it depends on, had not begun to accept.",
				f.Pod.Server().Name, f.Drops.errors(), f.Container.Name)
			return
		}
		when := "got its stop signal at once"
		if stopped := f.Pod.View(f.Container.Name).Stopped; stopped.Happened() {
			when = "stopped " + words.Duration(max(0, stopped.To-f.Pod.Deleted.To)) + " after deletion"
		} else if sleep := f.Container.Sleep(); sleep > 0 {
			when = "got its stop signal after " + words.Duration(sleep)
		}
		f.Lag = drops.lag()
		f.addf("Container %s %s, while %s went on taking requests and answered %s, up to %s after deletion.",
			f.Container.Name, when, f.Pod.Server().Name, drops.errors(), words.Duration(f.Lag))
		if !f.Seen && drops.Mostly(func(d *Drop) bool { return d.End >= d.Pods[0].Signalled.From }) {
			f.addf("%s had had its own signal by then, so it may have refused them by itself.", f.Pod.Server().Name)
		}
	},
}

func mayHaveContainerDown(a *analysis, p *candidate, during timeline.Span) bool {
	if len(p.Spec.Containers) < 2 {
		return false
	}
	stopping := p.Deleted.From <= during.To && during.From <= p.Exited.To+a.Slack && a.mayAnswer(p, during)
	return stopping || p.New && slices.ContainsFunc(p.Spec.Containers, func(c recording.ContainerSpec) bool {
		return during.From <= p.LastOpened || p.EverOpen(c) && p.Port(c.Ports[0], during.Widen(a.CloseSlack)) != timeline.Open
	})
}

// containerDown finds the container that most probably was down while the serving one answered d.
func (a *analysis) containerDown(d *path.Drop, p *candidate) (down recording.ContainerSpec, best strength) {
	if len(p.Spec.Containers) < 2 || d.HTTPStatus() < http.StatusInternalServerError || !d.Is(path.BadAnswer) {
		return down, ruledOut
	}
	server := p.Server()
	for _, other := range p.Spec.Containers {
		if other.Name == server.Name {
			continue
		}
		if found := a.wasDown(d, p, other); found > best {
			down, best = other, found
		}
	}
	return down, best
}

func (a *analysis) wasDown(d *path.Drop, p *candidate, other recording.ContainerSpec) strength {
	during := d.Span().Widen(a.CloseSlack)
	closed := p.EverOpen(other) && p.Port(other.Ports[0], during) != timeline.Open
	if d.End < p.Deleted.From {
		if p.New && (closed || opensLater(d, p, other)) && p.MayHaveGot(d) && a.askedDirectly(d, p) != ruledOut && p.MayAccept(during) {
			return strong
		}
		return ruledOut
	}
	// Once the server has had its own signal, a 503 is its usual way to refuse work, unless a proxy in the pod wrote it.
	beforeServer, byProxy := d.End < p.Signalled.From, !a.Proxied && d.Author != "" && d.Author != recording.Application
	refusal := d.HasStatus(http.StatusServiceUnavailable) && !byProxy
	if !a.mayHaveStoppedFirst(d, p, other) || !a.answeredWhileStopping(d, p, p.SignalOf(other).From) || refusal && !beforeServer {
		return ruledOut
	}
	closed = closed || p.View(other.Name).Stopped.Happened()
	if a.Proxied && !beforeServer && p.Port(p.Spec.Port, a.Attempt(d)) != timeline.Open {
		return ruledOut // the proxy in front may have given the error
	}
	if found := a.askedDirectly(d, p); found != possible || !closed && !beforeServer {
		return found
	}
	return plausible
}

// mayHaveStoppedFirst reports whether a container other than the serving one may have begun to stop before d failed.
func (a *analysis) mayHaveStoppedFirst(d *path.Drop, p *candidate, other recording.ContainerSpec) bool {
	during, view := d.Span().Widen(a.CloseSlack), p.View(other.Name)
	switch {
	case other.Name == p.Server().Name, other.Sidecar, during.To < p.SignalOf(other).From:
		return false
	case p.EverOpen(other):
		return p.Port(other.Ports[0], during) != timeline.Open
	}
	// A container may close its listener long before it ends, so only one that ends promptly is dated by its end.
	return !view.Stopped.Happened() || view.Stopped.From <= during.To || view.Stopped.From > p.SignalOf(other).To+path.UsualLag
}

// opensLater reports whether the inside view saw a port open after d, as a container started a process. The listeners
// are the whole pod's, so that start is what ties the port to the container.
func opensLater(d *path.Drop, p *candidate, container recording.ContainerSpec) bool {
	started := p.View(container.Name).LastStart
	return d.Start < p.LastOpened && started > 0 && (started-p.LastOpened).Abs() < path.UsualLag
}
