package report_test

import (
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// reusingPorts makes a race in which every 40th connection comes from the port of one that a dead pod left unanswered,
// and so is lost too. It fills stale with those requests, and corrects their truth.
func reusingPorts(stale map[uint64]bool) *fakeRollout {
	const firstPort = 32768
	s := newFakeRollout()
	var unanswered []int
	s.route = func(r *recording.Request) {
		switch {
		case r.Seq%40 == 0 && len(unanswered) > 0:
			lose(r)
			earlier := unanswered[int(r.Seq)%len(unanswered)]
			r.Port, stale[r.Seq], s.truth[r.Seq] = firstPort+earlier, true, s.truth[earlier]
		case r.Error == recording.Timeout:
			r.Port, unanswered = firstPort+int(r.Seq), append(unanswered, int(r.Seq))
		}
	}
	return s
}

func TestSourcePortsTellAStaleEntryFromARace(t *testing.T) {
	t.Parallel()
	stale := map[uint64]bool{}
	s := reusingPorts(stale)
	r := s.analyze(t)
	wantCauses(t, r, "endpoint-race", "stale-route")
	for _, drop := range r.Drops {
		if stale[drop.Seq] != (drop.Cause == "stale-route") || drop.Pod != s.truth[drop.Seq] {
			t.Fatalf("got %+v, for a request that was stale (%v) and went to %s", drop, stale[drop.Seq], s.truth[drop.Seq])
		}
	}
}

func TestANewSourcePortProvesNothingWhereEntriesAreNotKnown(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*fakeRollout){
		"after an earlier rollout": func(s *fakeRollout) { s.more = []recording.Fact{earlierStop} },
		"behind a proxy":           func(s *fakeRollout) { s.header.Load.Route = recording.UnknownRoute },
		"with half of the ports": func(s *fakeRollout) {
			route := s.route
			s.route = func(r *recording.Request) {
				if route(r); r.Seq%2 == 0 {
					r.Port = 0
				}
			}
		},
	} {
		s := reusingPorts(map[uint64]bool{})
		change(s)
		late := 0
		for _, drop := range s.analyze(t).Drops {
			if drop.Error != recording.Timeout || s.truth[drop.Seq] != "old-3" {
				continue
			}
			if late++; drop.Pod != "" {
				t.Fatalf("%s: got %+v, want no pod named", name, drop)
			}
		}
		if late == 0 {
			t.Errorf("%s: no request to the last pod timed out", name)
		}
	}
}
