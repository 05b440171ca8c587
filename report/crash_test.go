package report_test

import (
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestChecksTellCrashedPodsApartIfTheySawEachCrash(t *testing.T) {
	t.Parallel()
	const down = 400 * ms
	crashes := map[string]time.Duration{"new-0": 24 * time.Second, "new-1": 25 * time.Second}
	for _, sawBoth := range []bool{true, false} {
		s := newFakeRollout().withSleep(3 * time.Second)
		s.fault = func(r *recording.Request, pod string, _ float64) {
			if at, crashed := crashes[pod]; crashed && r.Start > at && r.Start < at+down {
				r.Stage, r.Status, r.Error = recording.Connecting, 0, recording.Refused
			}
		}
		for pod, at := range crashes {
			state := func(at time.Duration, container recording.ContainerState) {
				s.more = append(s.more, recording.Fact{At: at, Pod: &recording.Pod{UID: pod, Name: pod, Containers: []recording.ContainerState{container}}})
			}
			check := func(at time.Duration, failure string) {
				s.more = append(s.more, recording.Fact{At: at, Check: &recording.Check{Pod: pod, Port: 80, Took: ms, Error: failure}})
			}
			state(20*time.Second, recording.ContainerState{Name: "app", Running: true})
			state(at+down, recording.ContainerState{Name: "app", Exit: &recording.Exit{Code: 1}})
			if check(at-100*ms, ""); sawBoth || pod == "new-0" {
				check(at+down/2, recording.Refused)
			}
			check(at+down+100*ms, "")
		}
		r := s.analyze(t)
		wantCauses(t, r, "crash")
		for _, drop := range r.Drops {
			truth := s.truth[drop.Seq]
			if drop.Pod != truth && (sawBoth || drop.Pod != "") {
				t.Fatalf("with both crashes seen (%v), got %+v for a request to %s", sawBoth, drop, truth)
			}
		}
	}
}
