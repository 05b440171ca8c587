// Package path is the second step of the analysis. It describes how requests get to the pods: whether a proxy
// is in between and how it behaves, how long a round trip takes, and how late routes follow a change.
package path

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

const (
	// UsualLag is how long routes commonly outlive an endpoint. A longer lag is believed only if drops show it.
	UsualLag = 2 * time.Second
	// closeDelay is how long a close may take to reach the prober, through a proxy or a busy machine.
	closeDelay = 40 * time.Millisecond
)

// Path is a run, with what it shows of the hops between the prober and the pods.
type Path struct {
	*timeline.Run
	// Drops are the run's drops, in the same order, with their symptoms.
	Drops    []Drop
	Backends map[*timeline.Pod]*Backend
	Protocol Protocol
	// Proxied is set when connections may end at a proxy, and not at the pods.
	Proxied bool
	Proxy   Proxy
	// Work is the median latency of the baseline, less the time on the network.
	Work time.Duration
	// CloseSlack is Slack, plus the time that a closed connection takes to reach the prober.
	CloseSlack time.Duration
	// Lag is the longest that routes were seen to outlive an endpoint, and at least UsualLag.
	Lag time.Duration
	// Steady is the last part of the run, when no pod starts or stops and routes have caught up.
	Steady timeline.Span
	// Outages are the spans with no ready endpoint, each extended until a new connection succeeded again.
	Outages []timeline.Span
	// StaleRate is the estimated share of new connections that meet stale NAT entries, or 0.
	StaleRate float64
	// FirstRace is when a pod first stopped and still got connections, which can leave such entries.
	FirstRace  time.Duration
	AnyLasting bool
	// Unregistered starts at Never where there was none.
	Unregistered Unregistered

	// goodBefore[i] counts the good load-balanced requests sent between drops i-1 and i.
	goodBefore []int
	backlogs   []timeline.Span
	// podAuthors caches mayBePodsOwnPage.
	podAuthors map[string]bool
}

// Trace works out the path of a run's requests. Each step uses the results of those before it.
func Trace(run *timeline.Run) *Path {
	p := &Path{
		Run: run, Drops: make([]Drop, len(run.Drops)), goodBefore: make([]int, len(run.Drops)),
		Protocol: Protocol(run.Load.Protocol), Proxied: run.Load.Route != recording.Direct,
		Work:       max(0, run.ByPhase[0].Latency.Quantile(0.5)-run.TimeOnNetwork()),
		CloseSlack: run.Slack + closeDelay, Steady: steadySpan(run), podAuthors: map[string]bool{},
	}
	for i := range run.Drops {
		p.Drops[i] = p.newDrop(&run.Drops[i])
		p.goodBefore[i] = run.During(timeline.Span{From: run.Drops[max(0, i-1)].Start, To: run.Drops[i].Start}).Balanced
	}
	p.classifyErrors()
	p.findUnregistered()
	p.findBacklogs()
	p.estimateStaleRate()
	p.compareSourcePorts()
	p.examineProxy()
	p.findOutages()
	p.measureLags()
	return p
}

func steadySpan(run *timeline.Run) timeline.Span {
	steady := timeline.Span{From: run.LastNewReady + UsualLag, To: run.Sending.To + run.Interval()}
	for _, pod := range run.Pods {
		if pod.Exited.To < steady.To {
			steady.From = max(steady.From, pod.Exited.To+UsualLag/2)
		}
	}
	return steady
}

// NearEnd reports whether t is so late that something last seen then may have gone on after the run.
func (p *Path) NearEnd(t time.Duration) bool {
	return t > p.Steady.To-max(time.Second, 10*p.Interval())
}

func (p *Path) findOutages() {
	const longestRecovery = 15 * time.Second
	for i, span := range p.Empty {
		limit := longestRecovery
		if i+1 < len(p.Empty) {
			limit = min(limit, p.Empty[i+1].From-span.To)
		}
		recovery := sort.Search(int(limit/time.Millisecond), func(ms int) bool {
			return p.During(timeline.Span{From: span.To + p.Grain, To: span.To + time.Duration(ms)*time.Millisecond}).Balanced > 0
		})
		outage := timeline.Span{From: span.From, To: span.To + time.Duration(recovery)*time.Millisecond}
		// A connection that succeeded only on a later SYN was sent before routes had recovered.
		if waited := p.Slowest(timeline.Span{From: span.To, To: outage.To + p.Grain}) - p.Work; waited > retransmit {
			outage.To = min(outage.To+waited, span.To+limit)
		}
		p.Outages = append(p.Outages, outage)
	}
}

// RoutesToUnreadyPods reports whether the Service has publishNotReadyAddresses.
func (p *Path) RoutesToUnreadyPods() bool { return p.Workload != nil && p.Workload.PublishesNotReady }

func (p *Path) dropsFrom(t time.Duration) []Drop { return p.Drops[p.DropsBefore(t):] }

type Protocol string

func (p Protocol) IsGRPC() bool      { return p == "grpc" || p == "grpcs" }
func (p Protocol) IsHTTP2() bool     { return p == "h2" || p == "h2c" }
func (p Protocol) IsWebSocket() bool { return p == "ws" || p == "wss" }

// HasCloseFrame reports whether a server can announce a close, with GOAWAY or a WebSocket close frame.
func (p Protocol) HasCloseFrame() bool { return p.IsGRPC() || p.IsHTTP2() || p.IsWebSocket() }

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
		case d.Class.Before == 0 && d.Start >= p.FirstNewReady && d.Start < p.FirstStop-time.Second-2*p.Work:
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
	return d.Class.Lasting && !d.Class.PodsCleared && d.MayBeProxyError() && p.NearEnd(d.Class.last()) &&
		(p.Proxy.FailedBeforeAnyStop || p.Proxy.failsNearlyAll || !d.Class.mostlySlow())
}
