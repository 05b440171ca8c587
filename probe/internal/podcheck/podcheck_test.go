package podcheck

import (
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// fixture is a checker on synctest's clock, whose pods answer as a function of time.
type fixture struct {
	*Checker
	mu    sync.Mutex
	dials int
	facts []recording.Fact
}

func newFixture(answer func(now time.Duration) (string, bool)) *fixture {
	r, epoch := &fixture{}, time.Now()
	r.Checker = New(epoch, func(_ netip.AddrPort, _ time.Duration) (string, bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dials++
		return answer(time.Since(epoch))
	}, func(fact recording.Fact) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.facts = append(r.facts, fact)
	})
	return r
}

func (r *fixture) runWith(length time.Duration, pods ...Pod) {
	for i := range pods {
		pods[i].IP, pods[i].Ports = netip.MustParseAddr("127.0.0.1"), []int{80}
	}
	r.SetPods(pods)
	time.Sleep(length)
}

func TestTheMomentThatAPodStopsAcceptingIsBracketed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const closes = 12*time.Second + 10*time.Millisecond
		r := newFixture(func(now time.Duration) (string, bool) {
			if now < closes {
				return "", true
			}
			return recording.Refused, true
		})
		r.runWith(10*time.Second, Pod{UID: "a", Ready: true})
		r.runWith(4*time.Second, Pod{UID: "a", Stopping: true})
		r.Close()
		i := slices.IndexFunc(r.facts, func(f recording.Fact) bool { return f.Check.Error != "" })
		if i < 1 || r.facts[i-1].At < closes-interval || r.facts[i].At > closes+interval {
			t.Errorf("got %+v, want checks within %s on both sides of %s", r.facts, interval, closes)
		}
		if last := r.facts[len(r.facts)-1].At; len(r.facts) > r.dials/10 || last < 14*time.Second-interval {
			t.Errorf("got %d facts of %d checks, the last at %s, want few, up to the end", len(r.facts), r.dials, last)
		}
	})
}

func TestHowOftenAPodIsChecked(t *testing.T) {
	for name, test := range map[string]struct {
		pod         Pod
		failure     string
		least, most int
	}{
		"a serving pod is left alone":                   {Pod{Ready: true}, "", 1, 1},
		"a starting pod is checked often":               {Pod{}, recording.Refused, 400, 401},
		"a vanished pod's address is no longer checked": {Pod{Stopping: true}, recording.Timeout, silentLimit, silentLimit},
		"a firewalled pod is seldom tried":              {Pod{Ready: true}, recording.Timeout, silentLimit + 1, 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newFixture(func(time.Duration) (string, bool) { return test.failure, true })
			r.runWith(10*time.Second, test.pod)
			r.runWith(10 * time.Second)
			if r.Close(); r.dials < test.least || r.dials > test.most {
				t.Errorf("%s: got %d checks, want %d to %d", name, r.dials, test.least, test.most)
			}
		})
	}
}

func TestTheCheckersOwnFaultsAreNoEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newFixture(func(time.Duration) (string, bool) { return "out-of-ports", false })
		r.runWith(time.Second, Pod{UID: "a", Stopping: true})
		if r.Close(); r.dials == 0 || len(r.facts) > 0 {
			t.Errorf("got %d facts of %d checks, want none of some", len(r.facts), r.dials)
		}
	})
}
