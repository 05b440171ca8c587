package cause

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// A proxy gives the same errors for a pod that has gone as for one that never answers.
// Where they last to the end of the run, this file tells slow routes, a bad revision and a pinned proxy apart.

// proxyErrors is what is known of such errors.
type proxyErrors struct {
	// beforeAnyStop is set when they began with a new pod, while every old one still ran.
	beforeAnyStop bool
	// nearlyAllAtEnd is set when the run ended with more of them than routes to both old and new pods would give.
	nearlyAllAtEnd bool
}

// mayBeProxyError reports whether d is what a proxy gives when it reaches no pod.
func (d *Drop) mayBeProxyError() bool {
	return d.is(noConnection) && d.Stage != recording.Connecting && d.known == nil
}

func (in *inquiry) findProxyErrors() proxyErrors {
	const lastStretch, nearlyAll, beyondChance = 3 * time.Second, 0.9, 3
	if !in.proxied() || in.firstNew >= timeline.Never {
		return proxyErrors{}
	}
	end := timeline.Span{From: max(in.calm.From, in.calm.To-lastStretch), To: in.calm.To}
	early, atEnd := 0, 0
	for i := range in.drops {
		switch d := &in.drops[i]; {
		case !d.mayBeProxyError():
		case end.Holds(d.Start):
			atEnd++
		case d.class.before == 0 && d.Start >= in.firstNew && d.Start < in.firstStop-time.Second-2*in.usualLatency:
			early++
		}
	}
	return proxyErrors{early >= beyondChance, float64(atEnd) > nearlyAll*float64(max(1, in.During(end).Sent))}
}

// beyondSlowRoutes reports whether d's error lasted to the end of the run in a way that routes to dead pods do not give.
func (in *inquiry) beyondSlowRoutes(d *Drop) bool {
	c := d.class
	if !c.lasting || !d.mayBeProxyError() || !in.nearEnd(c.starts[len(c.starts)-1]) {
		return false
	}
	return in.proxy.beforeAnyStop || in.proxy.nearlyAllAtEnd || !c.mostlyWaited()
}

// isPinned reports whether the proxy seems to have looked a headless Service up only once.
// An ingress controller watches endpoints, and looks nothing up.
func (in *inquiry) isPinned() bool {
	broken := func(pod *timeline.Pod) bool {
		return pod.New && (len(pod.Crashes) > 0 || pod.Checked && !pod.Accepting.Happened())
	}
	return in.proxy.nearlyAllAtEnd && !in.proxy.beforeAnyStop && in.Workload != nil && in.Workload.Headless &&
		!strings.HasPrefix(in.Load.Via, "ingress/") && in.ReadyAt(in.calm.To) > 0 && !slices.ContainsFunc(in.Pods, broken)
}

func (in *inquiry) advisePinned(f *Finding) {
	f.Evidence = fmt.Sprintf("Requests began to fail as the old pods stopped, and nearly all still failed with %s ready (%s). "+
		"service/%s is headless, so that fits a proxy that looked the pods' addresses up once and kept them.",
		words.Count(in.ReadyAt(in.calm.To), "new pod"), errorsOf(f.Drops), in.Workload.Service)
	f.Fix = "Restart the proxy to end the outage. Then point it at a Service with a ClusterIP, or make it look the name up again " +
		"every few seconds. If a restart changes nothing, the new version is at fault: roll back."
}
