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
		when := "at once"
		if sleep := f.Container.Sleep(); sleep > 0 {
			when = "after " + words.Duration(sleep)
		}
		f.addf("Container %s got its stop signal %s, while %s went on taking requests and answered %s, up to %s after deletion.",
			f.Container.Name, when, f.Pod.Server().Name, drops.errors(), words.Duration(drops.lag()))
	},
}

func mayHaveContainerDown(a *analysis, p *candidate, during timeline.Span) bool {
	if len(p.Spec.Containers) < 2 {
		return false
	}
	stopping := p.Deleted.From <= during.To && during.From <= p.Exited.To+a.Slack && a.mayAnswer(p, during)
	return stopping || p.New && slices.ContainsFunc(p.Spec.Containers, func(c recording.ContainerSpec) bool {
		return p.EverOpen(c) && p.Port(c.Ports[0], during.Widen(a.CloseSlack)) != timeline.Open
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
	during, checked := d.Span().Widen(a.CloseSlack), p.EverOpen(other)
	closed := checked && p.Port(other.Ports[0], during) != timeline.Open
	if d.End < p.Deleted.From {
		if p.New && closed && p.MayHaveGot(d) && a.askedDirectly(d, p) != ruledOut && p.MayAccept(during) {
			return strong
		}
		return ruledOut
	}
	// A gateway error shows that the server lost what is behind it. Once the server has had its own signal, any other error may be its own.
	gateway, beforeServer := d.HasStatus(http.StatusBadGateway, http.StatusGatewayTimeout), d.End < p.Signalled.From
	if other.Sidecar || !a.answeredWhileStopping(d, p, p.SignalOf(other).From) || checked && !closed || !gateway && !beforeServer {
		return ruledOut
	}
	if a.Proxied && !beforeServer && p.Port(p.Spec.Port, a.Attempt(d)) != timeline.Open {
		return ruledOut // the proxy in front may have given the error
	}
	if found := a.askedDirectly(d, p); found != possible || !closed && !beforeServer {
		return found
	}
	return plausible
}
