package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// signalDelay is how long the kubelet may take to send a signal that is due.
	signalDelay = 300 * time.Millisecond
	// ExitDelay is how long the kubelet may take to notice an exit and report it.
	ExitDelay = 2500 * time.Millisecond
)

// Pod is the history of one pod. Except in Routed, a Span is one event, from its earliest to its latest possible time.
type Pod struct {
	UID, Name, Revision, Node string
	Spec                      recording.PodSpec
	// Old is set for a pod that was there at the trigger, and New for one made after it.
	Old, New bool

	Created time.Duration
	// Routed lists the intervals in which its endpoint was ready.
	Routed []Span
	// FirstRouted is when its endpoint first became ready.
	FirstRouted Span
	// Accepting is when checks first found its port open.
	Accepting Span
	Deleted   Span
	// Signalled is when its serving container got the stop signal. SignalAt is the best guess.
	Signalled Span
	SignalAt  time.Duration
	// Stopped is when it ceased to accept connections, and Exited when its last container had ended.
	Stopped, Exited Span
	Gone            time.Duration

	Grace      time.Duration
	Exits      map[string]recording.Exit
	HookFailed bool
	Crashes    []Crash
	// Killed is set when a container was still running as the grace period ran out.
	Killed bool
	// Checked is set when the state of its port was observed, by direct connections or from within.
	Checked bool
	// Inside has the containers that were read from within.
	Inside map[string]*Container
	// LastOpened is when a port other than the serving one was last seen to open, or 0.
	LastOpened time.Duration
	// Proxied is from the first to the last request that a proxy's log shows it to have got.
	Proxied Span

	connects map[int][]Check
	// served caches connects[Spec.Port], which is needed for each pair of a drop and a pod.
	served   []Check
	Answers  []Check
	liveness []time.Duration
	queue    []Step
	// ready lists the intervals in which it was ready and not being deleted.
	ready []Span
	last  recording.Pod
	// firstReady is the earliest that it may have become ready, or Never.
	firstReady time.Duration
}

// Crash is a container that ended while its pod was not being deleted.
type Crash struct {
	Container string
	// When is from the earliest that the container may have failed until its exit was seen.
	When     Span
	Exit     recording.Exit
	Liveness bool
}

func (r *Run) readPods(facts []recording.Fact) {
	for _, fact := range facts {
		if fact.Pod != nil {
			r.podFor(fact).update(*fact.Pod, r.seenAt(fact.At))
		}
	}
	for _, fact := range facts {
		if check := fact.Check; check != nil && r.byUID[check.Pod] != nil {
			r.byUID[check.Pod].addCheck(fact.At, *check)
		}
		if event := fact.Event; event != nil && r.byUID[event.Pod] != nil {
			pod := r.byUID[event.Pod]
			pod.HookFailed = pod.HookFailed || event.Reason == "FailedPreStopHook"
			if event.Reason == "Unhealthy" && strings.HasPrefix(event.Message, "Liveness") {
				pod.liveness = append(pod.liveness, fact.At)
			}
		}
	}
}

func (r *Run) podFor(fact recording.Fact) *Pod {
	pod := r.byUID[fact.Pod.UID]
	if pod == nil {
		pod = &Pod{
			UID: fact.Pod.UID, Name: fact.Pod.Name, Created: fact.At, New: !fact.Initial && fact.At >= r.Trigger,
			FirstRouted: never, Accepting: never, Deleted: never, Signalled: never, SignalAt: Never, Stopped: never, Exited: never, Gone: Never,
			firstReady: Never, Exits: map[string]recording.Exit{}, connects: map[int][]Check{}, last: *fact.Pod,
			Inside: map[string]*Container{}, Proxied: Span{Never, -Never},
		}
		r.Pods, r.byUID[pod.UID] = append(r.Pods, pod), pod
		r.byName[pod.Name] = append(r.byName[pod.Name], pod)
	}
	for _, address := range fact.Pod.IPs {
		if !slices.Contains(r.byPeer[address], pod) {
			r.byPeer[address] = append(r.byPeer[address], pod)
		}
	}
	return pod
}

func (p *Pod) update(now recording.Pod, seen Span) {
	if now.Spec != nil {
		p.Spec = *now.Spec
	}
	p.Revision, p.Node = cmp.Or(now.Revision, p.Revision), cmp.Or(now.Node, p.Node)
	if now.Ready {
		p.firstReady = min(p.firstReady, seen.From)
	}
	if (now.Deleting || now.Gone) && !p.Deleted.Happened() {
		p.Deleted, p.Grace = seen, now.Grace
	}
	switch was := len(p.ready) > 0 && p.ready[len(p.ready)-1].To == Never; {
	case was == (now.Ready && !p.Deleted.Happened()):
	case was:
		p.ready[len(p.ready)-1].To = seen.From
	default:
		p.ready = append(p.ready, Span{seen.To, Never})
	}
	running := false
	for _, container := range now.Containers {
		running = running || container.Running
		switch exit := container.Exit; {
		case !p.Deleted.Happened():
			p.noticeCrash(container, Span{seen.From - ExitDelay, seen.To})
		// With this reason the exit code is only the kubelet's guess.
		case exit != nil && exit.Reason != "ContainerStatusUnknown":
			p.Exits[container.Name] = *exit
		}
	}
	if p.Deleted.Happened() && !p.Exited.Happened() && (now.Gone || !running && len(now.Containers) > 0) {
		p.Exited = Span{max(p.Deleted.From, seen.From-ExitDelay), seen.To}
	}
	if now.Gone {
		p.Gone = min(p.Gone, seen.To)
	}
	p.last = now
}

func (p *Pod) noticeCrash(now recording.ContainerState, when Span) {
	for _, before := range p.last.Containers {
		if before.Name != now.Name || !before.Running || now.Running && now.Restarts <= before.Restarts {
			continue
		}
		// An init container that has done its work is not in the spec.
		if slices.ContainsFunc(p.Spec.Containers, func(c recording.ContainerSpec) bool { return c.Name == now.Name }) {
			p.Crashes = append(p.Crashes, Crash{Container: now.Name, When: when, Exit: *cmp.Or(now.Exit, now.LastExit, &recording.Exit{})})
		}
	}
}

// inferMoments works out the times that no fact records.
func (p *Pod) inferMoments(r *Run) {
	p.Old = !p.New && p.Deleted.To >= r.Trigger
	r.EarlierStops = r.EarlierStops || p.Deleted.Happened() && p.Deleted.To < r.Trigger
	p.served = p.connects[p.Spec.Port]
	p.findAccepting()
	for i := range p.Crashes {
		p.matchLivenessFailure(&p.Crashes[i])
	}
	if !p.Deleted.Happened() {
		return
	}
	p.Grace = cmp.Or(p.Grace, p.Spec.Grace)
	p.findStop()

	server := p.Server()
	// A hook that waits for the server to exit ends with its container, which the kubelet reports as a failure.
	if hook := server.PreStop; hook != nil && hook.DoesMore {
		slept := hook.Sleep > 0 && p.Stopped.To >= p.Deleted.From+hook.Sleep
		waited := hook.OnlyStops && slept || p.ServerView().hookRan
		p.HookFailed = p.HookFailed && !waited
	}
	p.Signalled = p.SignalOf(server)
	p.SignalAt = min(p.Deleted.To+p.sleepOf(server), max(p.Deleted.To, p.Stopped.To))
	if !p.SignalKnown() {
		p.SignalAt = max(p.SignalAt, min(p.Stopped.To, p.Signalled.To))
	}
	// Where checks are missing or far apart, the spec gives the better estimate of the stop.
	if !p.Checked || p.Stopped.From < p.Signalled.From && p.Signalled.From < p.Stopped.To {
		p.Stopped.From = min(p.Signalled.From, p.Stopped.To)
	}
	p.Exited.From = min(max(p.Exited.From, p.Stopped.From), p.Exited.To)
	p.Killed = p.outlivedGrace()
}

func (p *Pod) matchLivenessFailure(crash *Crash) {
	for _, container := range p.Spec.Containers {
		probe := container.Liveness
		if container.Name != crash.Container || probe == nil {
			continue
		}
		during := Span{crash.When.From - probe.Period*time.Duration(probe.Failures) - p.Spec.Grace, crash.When.To}
		if i := slices.IndexFunc(p.liveness, during.Holds); i >= 0 {
			crash.Liveness, crash.When.From = true, min(crash.When.From, p.liveness[i]-probe.Period-time.Second)
		}
	}
}

func (p *Pod) Server() recording.ContainerSpec { return p.Spec.Server() }

func (p *Pod) sleepOf(container recording.ContainerSpec) time.Duration {
	if p.HookFailed {
		return 0
	}
	return min(container.Sleep(), p.Grace)
}

// SignalKnown is false when a hook of unknown length, or other containers, come before the signal.
func (p *Pod) SignalKnown() bool { return signalKnown(p.Server()) }

func signalKnown(container recording.ContainerSpec) bool {
	return !container.Sidecar && (container.PreStop == nil || !container.PreStop.DoesMore)
}

// SignalOf is when a container got its stop signal.
func (p *Pod) SignalOf(container recording.ContainerSpec) Span {
	sleep := p.sleepOf(container)
	signal := Span{p.Deleted.From + sleep, p.Deleted.To + sleep + signalDelay}
	if !signalKnown(container) || p.HookFailed {
		signal.To = p.Exited.To
	}
	if signal.From > p.Exited.To || p.Checked && container.Name == p.Server().Name && signal.From > p.Stopped.To {
		signal.From = p.Deleted.From // the hook did not sleep as the spec says
	}
	return Span{signal.From, max(signal.From, min(signal.To, p.Exited.To))}
}

// Unrouted is when its endpoint last ceased to be ready, or Never.
func (p *Pod) Unrouted() time.Duration {
	if len(p.Routed) == 0 {
		return Never
	}
	return p.Routed[len(p.Routed)-1].To
}

func (p *Pod) outlivedGrace() bool {
	const sigkill = 137
	ranOut := p.Exited.To < Never && p.Exited.To >= p.Deleted.From+p.Grace
	for _, exit := range p.Exits {
		if exit.Code == sigkill && exit.Reason != "OOMKilled" {
			return ranOut
		}
	}
	return ranOut && len(p.Exits) == 0 && p.Exited.From >= p.Deleted.To+p.Grace-ExitDelay && p.Grace > 2*ExitDelay
}
