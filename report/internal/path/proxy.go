package path

import (
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// Proxy describes a proxy's errors. It gives the same ones for a pod that has gone as for one that never answers,
// so only their timing tells slow routes, a bad revision and a proxy with outdated addresses apart.
type Proxy struct {
	// FailedBeforeAnyStop is set when they began with a new pod, while every old one still ran.
	FailedBeforeAnyStop bool
	// KeptOldAddresses is set when the proxy seems to have looked a headless Service up only once.
	KeptOldAddresses bool
	// failsNearlyAll is set when the run ended with more errors than routes to both old and new pods would give.
	failsNearlyAll bool
}

// MayBeProxyError reports whether d is what a proxy gives when it reaches no pod.
func (d *Drop) MayBeProxyError() bool {
	return d.Is(NoConnection) && d.Stage != recording.Connecting && d.Reached == nil
}

func (p *Path) examineProxy() {
	const lastPart, nearlyAll, beyondChance = 3 * time.Second, 0.9, 3
	if !p.Proxied || p.FirstNewReady >= timeline.Never {
		return
	}
	end := timeline.Span{From: max(p.Steady.From, p.Steady.To-lastPart), To: p.Steady.To}
	early, atEnd := 0, 0
	for _, d := range p.Drops {
		switch {
		case !d.MayBeProxyError():
		case end.Holds(d.Start):
			atEnd++
		case d.Class.Before == 0 && d.Start >= p.FirstNewReady && d.Start < p.FirstStop-time.Second-2*p.RoundTrip:
			early++
		}
	}
	p.Proxy.FailedBeforeAnyStop = early >= beyondChance
	p.Proxy.failsNearlyAll = float64(atEnd) > nearlyAll*float64(max(1, p.During(end).Sent))

	// An ingress controller watches endpoints, and does not use DNS.
	resolvesPods := p.Workload != nil && p.Workload.Headless && !strings.HasPrefix(p.Load.Via, "ingress/")
	newPodsWork := p.ReadyAt(p.Steady.To) > 0 && !slices.ContainsFunc(p.Pods, func(pod *timeline.Pod) bool {
		return pod.New && (len(pod.Crashes) > 0 || pod.NeverListened())
	})
	p.Proxy.KeptOldAddresses = p.Proxy.failsNearlyAll && !p.Proxy.FailedBeforeAnyStop && resolvesPods && newPodsWork
}

// BeyondSlowRoutes reports whether d's error lasted to the end of the run in a way that routes to dead pods do not explain.
func (p *Path) BeyondSlowRoutes(d *Drop) bool {
	return d.Class.Lasting && d.MayBeProxyError() && p.NearEnd(d.Class.last()) &&
		(p.Proxy.FailedBeforeAnyStop || p.Proxy.failsNearlyAll || !d.Class.mostlySlow())
}
