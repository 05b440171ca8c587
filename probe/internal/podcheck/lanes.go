package podcheck

import (
	"context"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	serviceInterval = 100 * time.Millisecond
	// serviceTimeout ends a check before the kernel sends its SYN again, after 1 s.
	serviceTimeout = 900 * time.Millisecond
	// A Service that has failed so many checks and passed none cannot be reached from here.
	unreachableAfter = 30
	readyInterval    = 200 * time.Millisecond
	// The load counts as dropping for droppingFor after each drop, so that the checks also show the recovery.
	droppingFor = 2 * time.Second

	// MaxConnections is how many bare connections are made in a second at most, by a Checker and the Lanes together.
	MaxConnections = maxPerSecond + int(time.Second/serviceInterval+time.Second/readyInterval)
)

// Status is what the lanes know of the run. Each field only grows.
type Status struct {
	// Open is set once the lanes' traffic can no longer be mistaken for the load.
	Open bool `json:",omitempty"`
	// Sent counts the load's finished requests, and Dropped those that failed.
	Sent, Dropped int `json:",omitempty"`
}

// Lanes are the control lanes: checks of the Service and of each live pod, made beside the load to find the hop that fails.
// Set the exported fields before Run. A lane whose function is nil does not run.
type Lanes struct {
	Epoch time.Time
	// Report is called from any goroutine.
	Report func(recording.Fact)

	// ToService connects to Service from a source port.
	ToService func(from uint16, to netip.AddrPort, timeout time.Duration) (string, bool)
	Service   netip.AddrPort
	// OnlyInRollouts rests the Service lane while every pod is ready and nothing is dropped.
	OnlyInRollouts bool

	// Connect only connects to a pod, and Ask sends it a whole request.
	Connect, Ask Dial
	// Proven is set when the load itself shows that the pods answer that request from here.
	Proven bool
	// Closed reports whether a pod's port was last seen not to accept connections.
	Closed func(uid string) bool

	sent atomic.Int64
	// droppingUntil is a time since Epoch.
	droppingUntil atomic.Int64
	pods          atomic.Pointer[[]Pod]
	running       sync.WaitGroup
}

func (l *Lanes) SetPods(pods []Pod) { l.pods.Store(&pods) }

// SawRequests says that at least so many of the load's requests have finished.
func (l *Lanes) SawRequests(count int) {
	for known := l.sent.Load(); known < int64(count) && !l.sent.CompareAndSwap(known, int64(count)); {
		known = l.sent.Load()
	}
}

func (l *Lanes) SawDrop() { l.droppingUntil.Store(int64(time.Since(l.Epoch) + droppingFor)) }

func (l *Lanes) dropping() bool { return time.Since(l.Epoch) < time.Duration(l.droppingUntil.Load()) }

func (l *Lanes) listed() []Pod {
	if pods := l.pods.Load(); pods != nil {
		return *pods
	}
	return nil
}

// Run returns when ctx has ended and the last check has been reported.
func (l *Lanes) Run(ctx context.Context) {
	if l.ToService != nil {
		l.running.Go(func() { l.checkService(ctx) })
	}
	if l.Connect != nil {
		l.running.Go(func() { l.checkReadyPods(ctx) })
	}
	if l.Ask != nil {
		l.running.Go(func() { (&asker{Lanes: l}).run(ctx) })
	}
	l.running.Wait()
}

// start makes a check in the background, so that a slow one holds up no other. done, if set, gets the results of dial.
func (l *Lanes) start(check recording.Check, dial func() (string, bool), done func(failure string, valid bool)) {
	l.running.Go(func() {
		began := time.Since(l.Epoch)
		failure, valid := dial()
		if check.Took, check.Error = time.Since(l.Epoch)-began, failure; valid {
			l.Report(recording.Fact{At: began, Check: &check})
		}
		if done != nil {
			done(failure, valid)
		}
	})
}

func (l *Lanes) checkService(ctx context.Context) {
	var passed, failed atomic.Int64
	count := func(failure string, valid bool) {
		if valid && failure == "" {
			passed.Add(1)
		} else if valid {
			failed.Add(1)
		}
	}
	ports := sourcePorts{service: l.Service}
	for first := true; ctx.Err() == nil && (passed.Load() > 0 || failed.Load() < unreachableAfter); first = false {
		if first || !l.OnlyInRollouts || l.dropping() || slices.ContainsFunc(l.listed(), func(pod Pod) bool { return !pod.serving() }) {
			from := ports.next(time.Now())
			l.start(recording.Check{Port: int(l.Service.Port())}, func() (string, bool) { return l.ToService(from, l.Service, serviceTimeout) }, count)
		}
		pause(ctx, serviceInterval)
	}
}

// sourcePorts chooses the Service lane's ports. A SYN to a dead pod leaves a NAT entry for 120 s, which sends any later
// connection from the same port to that pod. So the ports lie above Linux's ephemeral range, where neither the load nor a
// proxy on this host gets them. They follow the clock, so that none comes again within 450 s, even in the next run.
type sourcePorts struct {
	service netip.AddrPort
	turn    int64
}

func (s *sourcePorts) next(now time.Time) uint16 {
	const first, count = 61000, 65536 - 61000
	s.turn = max(s.turn+1, now.UnixNano()/int64(serviceInterval))
	// The lanes of different Services are at different places in the range.
	return uint16(first + (s.turn+int64(crc32.ChecksumIEEE([]byte(s.service.String()))))%count)
}

// checkReadyPods connects to the pods that a Checker leaves alone, in turn, while the load is dropping.
func (l *Lanes) checkReadyPods(ctx context.Context) {
	for last := ""; pause(ctx, readyInterval); {
		if !l.dropping() {
			continue
		}
		ready := slices.DeleteFunc(slices.Clone(l.listed()), func(pod Pod) bool { return !pod.serving() || len(pod.Ports) == 0 || l.Closed(pod.UID) })
		if len(ready) == 0 {
			continue
		}
		slices.SortFunc(ready, func(a, b Pod) int { return strings.Compare(a.UID, b.UID) })
		pod := ready[max(0, slices.IndexFunc(ready, func(pod Pod) bool { return pod.UID > last }))]
		last = pod.UID
		l.start(recording.Check{Pod: pod.UID, Port: pod.Ports[0]}, func() (string, bool) { return l.Connect(pod.address(pod.Ports[0]), connectTimeout) }, nil)
	}
}
