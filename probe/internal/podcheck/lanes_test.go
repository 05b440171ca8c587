package podcheck

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// laneRun is lanes beside a load, on synctest's clock. A pod's UID is its port's letter: a is port 0, b is 1.
type laneRun struct {
	*Lanes
	t          *testing.T
	rate, sent int
	stop       func()

	mu    sync.Mutex
	facts []recording.Fact
}

func pod(uid string, ready, stopping bool) Pod {
	return Pod{UID: uid, Ports: []int{int(uid[0] - 'a')}, Ready: ready, Stopping: stopping}
}

func startLanes(t *testing.T, rate int, lanes *Lanes, pods ...Pod) *laneRun {
	r := &laneRun{Lanes: lanes, t: t, rate: rate}
	lanes.Epoch, lanes.Closed = time.Now(), func(uid string) bool { return uid == "z" }
	lanes.Report = func(fact recording.Fact) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.facts = append(r.facts, fact)
	}
	lanes.SetPods(pods)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { lanes.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

// load runs for some seconds, and returns the checks that were reported meanwhile, counted by pod. It fails if the share is exceeded.
func (r *laneRun) load(seconds int, dropping bool) map[string]int {
	began, before := time.Since(r.Epoch), r.sent
	for tenth := 1; tenth <= 10*seconds; tenth++ {
		r.sent = before + r.rate*tenth/10
		if r.SawRequests(r.sent); dropping {
			r.SawDrop()
		}
		time.Sleep(100 * time.Millisecond)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	counts, asked := map[string]int{}, 0
	for _, fact := range r.facts {
		if fact.Check.Asked {
			asked++
		}
		if fact.At >= began {
			counts[fact.Check.Pod]++
		}
	}
	if asked*100 >= r.sent*SharePercent {
		r.t.Errorf("got %d requests beside a load of %d, want under %d%%", asked, r.sent, SharePercent)
	}
	return counts
}

func answers(failure string) Dial {
	return func(netip.AddrPort, time.Duration) (string, bool) { return failure, true }
}

func TestRequestsStayUnderTheirShareAtAnyRate(t *testing.T) {
	for _, rate := range []int{1, 20, 100, 5000} {
		synctest.Test(t, func(t *testing.T) {
			r := startLanes(t, rate, &Lanes{Ask: answers("")}, pod("a", true, false), pod("b", true, false), pod("c", true, true))
			for second := range 40 {
				r.load(1, second >= 5)
			}
			if r.stop(); len(r.facts) < min(r.sent/20, 500) {
				t.Errorf("got %d requests beside a load of %d, want most of the share to be used", len(r.facts), r.sent)
			}
		})
	}
}

func TestWhatTheBaselineSavesGoesToSuspectsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startLanes(t, 100, &Lanes{Ask: answers("")}, pod("a", true, false), pod("b", true, false))
		if got := r.load(10, false); got["a"] != 1 || got["b"] != 1 {
			t.Errorf("got %v in the baseline, want each pod asked once", got)
		}
		r.SetPods([]Pod{pod("a", true, false), pod("b", false, true), pod("c", true, false), pod("z", false, true)})
		got := r.load(3, true)
		if got["a"] == 0 || got["b"] <= got["a"] || got["c"] <= got["a"] || got["z"] > 0 || got["a"]+got["b"]+got["c"] <= 30 {
			t.Errorf("got %v, want a burst, mostly to the stopping b and the new c, and none to the closed z", got)
		}
		r.load(3, false)
		if got := r.load(10, false); len(got) > 0 {
			t.Errorf("got %v after the drops, want none", got)
		}
	})
}

func TestPodsThatFailTheBaselineAreAskedNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startLanes(t, 100, &Lanes{Ask: answers(recording.EOF)}, pod("a", true, false))
		if got := r.load(5, false); got["a"] != trials {
			t.Errorf("got %v in the baseline, want %d recorded", got, trials)
		}
		r.SetPods([]Pod{pod("a", false, true), pod("b", true, false)})
		if got := r.load(5, true); len(got) > 0 {
			t.Errorf("got %v, want none", got)
		}
	})
}

func TestAPodThatHangsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startLanes(t, 100, &Lanes{Proven: true, Ask: func(to netip.AddrPort, _ time.Duration) (string, bool) {
			if to.Port() == 0 {
				time.Sleep(time.Minute)
			}
			return "", true
		}}, pod("a", false, true), pod("b", true, false))
		got := r.load(5, true)
		r.stop()
		if hung := len(slices.DeleteFunc(r.facts, func(f recording.Fact) bool { return f.Check.Pod != "a" })); got["b"] < 10 || hung != maxAsking {
			t.Errorf("got %v and %d that hung, want many to b and %d to a", got, hung, maxAsking)
		}
	})
}

func TestReadyPodsAreConnectedToInTurnWhileTheLoadDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startLanes(t, 100, &Lanes{Connect: answers("")}, pod("b", true, false), pod("a", true, false), pod("c", true, true))
		quiet, dropping := r.load(5, false), r.load(4, true)
		if len(quiet) > 0 || len(dropping) != 2 || min(dropping["a"], dropping["b"]) < 9 || dropping["a"]+dropping["b"] > 21 {
			t.Errorf("got %v and then %v, want none and then five a second, to a and b", quiet, dropping)
		}
	})
}

func TestHowOftenTheServiceIsChecked(t *testing.T) {
	for name, test := range map[string]struct {
		// passes is how many checks pass, before all time out.
		passes         int
		onlyInRollouts bool
		pod            Pod
		least, most    int
	}{
		"a slow check holds up no other": {1, false, pod("a", true, false), 100, 101},
		"out of reach":                   {0, false, pod("a", true, false), unreachableAfter, unreachableAfter + 10},
		"the exporter, at rest":          {1, true, pod("a", true, false), 1, 1},
		"the exporter, in a rollout":     {1, true, pod("a", true, true), 100, 101},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			ports := map[uint16]bool{}
			r := startLanes(t, 100, &Lanes{OnlyInRollouts: test.onlyInRollouts, ToService: func(from uint16, _ netip.AddrPort, timeout time.Duration) (string, bool) {
				mu.Lock()
				ports[from] = true
				passes := len(ports) <= test.passes
				if mu.Unlock(); passes {
					return "", true
				}
				time.Sleep(timeout)
				return recording.Timeout, true
			}}, test.pod)
			r.load(10, false)
			if r.stop(); len(r.facts) < test.least || len(r.facts) > test.most || len(ports) != len(r.facts) {
				t.Errorf("%s: got %d checks from %d ports, want %d to %d, each from its own", name, len(r.facts), len(ports), test.least, test.most)
			}
		})
	}
}

func TestNoSourcePortIsEphemeralOrComesAgainWhileNATRemembersIt(t *testing.T) {
	var ports sourcePorts
	used := map[uint16]time.Time{}
	for i, now := 0, time.Unix(1e9, 0); i < 10_000; i, now = i+1, now.Add(serviceInterval) {
		if i%300 == 0 {
			ports = sourcePorts{} // the next run
		}
		port := ports.next(now)
		if port <= 60999 || now.Sub(used[port]) < 2*time.Minute {
			t.Fatalf("got port %d, last used %s before", port, now.Sub(used[port]))
		}
		used[port] = now
	}
}
