package monitor

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// simulation feeds a made-up cluster and its load to a splitter, on a fake clock.
type simulation struct {
	*testing.T
	splitter *splitter
	state    watch.Snapshot
	inbox    *inbox
	epoch    time.Time
	// failing makes the requests that come due time out.
	failing  bool
	seq      uint64
	inFlight []recording.Request

	phases     []string
	dropped    int
	condition  Condition
	recordings []*recording.Recording
}

func (s *simulation) Snapshot(time.Time) watch.Snapshot { return s.state }
func (s *simulation) MarkReadyPodsOld() {
	s.state.Old, s.state.New, s.state.NewReady = s.state.Old+s.state.New, 0, 0
}
func (s *simulation) Condition(c Condition) { s.condition = c }

func (s *simulation) Request(phase string, r recording.Request) {
	if r.Dropped() {
		s.dropped++
	} else {
		s.phases = slices.Compact(append(s.phases, phase))
	}
}

func (s *simulation) Recording(file []byte) {
	rec, err := recording.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil || rec.Cut {
		s.Fatalf("a recording is not whole: %v", err)
	}
	s.recordings = append(s.recordings, rec)
}

func simulate(t *testing.T, before, script func(*simulation)) {
	// The codecs are made once, and their channels must not belong to one fake clock.
	var file bytes.Buffer
	recording.NewWriter(&file, recording.Header{})
	if _, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len())); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, inbox: &inbox{}, epoch: time.Now()}
		s.state.Desired, s.state.Old, s.state.Revisions, s.state.Complete = 1, 1, 1, true
		s.inbox.Fact(recording.Fact{Initial: true, Status: &recording.Status{Complete: true}})
		s.inbox.Fact(recording.Fact{Initial: true, Pod: &recording.Pod{UID: "0", Spec: &recording.PodSpec{Port: 80}}})
		if before != nil {
			before(s)
		}
		p := &plan.Plan{Header: recording.Header{Workload: &recording.Workload{}}}
		s.splitter = newSplitter(p, &Monitor{options: plan.Defaults()}, s.epoch, s, s.inbox, s)
		s.pass(20 * time.Second)
		script(s)
	})
}

// pass sends a request at each tick.
func (s *simulation) pass(length time.Duration) {
	for range length / tickEvery {
		due := time.Since(s.epoch) + tickEvery/2
		r := recording.Request{Seq: s.seq, Due: due, Start: due, End: due}
		if s.seq++; s.failing {
			r.Error, r.End = recording.Timeout, due+5*time.Second
		}
		time.Sleep(tickEvery)
		s.inFlight = slices.DeleteFunc(append(s.inFlight, r), func(r recording.Request) bool {
			if r.End <= time.Since(s.epoch) {
				s.inbox.Request(r)
			}
			return r.End <= time.Since(s.epoch)
		})
		if s.state.Down > 0 {
			s.state.Down += tickEvery
		}
		if err := s.splitter.tick(); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *simulation) fail(length time.Duration) {
	s.failing = true
	s.pass(length)
	s.failing = false
}

func (s *simulation) see(fact recording.Fact) {
	fact.At = time.Since(s.epoch)
	s.inbox.Fact(fact)
}

func (s *simulation) change() {
	s.state.Changes, s.state.ChangedAt, s.state.Complete = s.state.Changes+1, time.Now(), false
	s.see(recording.Fact{Status: &recording.Status{Template: s.state.Changes}})
}

// replace swaps the one pod, whose stop drops requests for a while.
func (s *simulation) replace(old int, drops time.Duration) {
	s.state.New, s.state.NewReady = 1, 1
	s.see(recording.Fact{Pod: &recording.Pod{UID: fmt.Sprint(old + 1), Spec: &recording.PodSpec{Port: 80}}})
	s.pass(time.Second)
	s.state.Old, s.state.Stopping = 0, 1
	s.see(recording.Fact{Pod: &recording.Pod{UID: fmt.Sprint(old), Deleting: true}})
	s.fail(drops)
	s.pass(time.Second)
	s.state.Complete, s.state.Revisions = true, 1
	s.see(recording.Fact{Status: &recording.Status{Template: s.state.Changes, Complete: true}})
	s.pass(time.Second)
	s.state.Stopping = 0
	s.see(recording.Fact{Pod: &recording.Pod{UID: fmt.Sprint(old), Deleting: true, Gone: true}})
}

// want waits until everything has settled, and compares each recording's trigger, its drops before and after that, and its end.
func (s *simulation) want(want ...string) {
	s.Helper()
	s.pass(time.Minute)
	var got []string
	for _, rec := range s.recordings {
		trigger, end, before, after := rec.Length+1, recording.End{}, 0, 0
		for _, fact := range rec.Facts {
			if fact.Trigger != nil {
				trigger = fact.At
			} else if fact.End != nil {
				end = *fact.End
			}
		}
		_ = rec.EachRequest(func(r recording.Request) {
			if r.Dropped() && r.Due < trigger {
				before++
			} else if r.Dropped() {
				after++
			}
		})
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %d+%d %s", rec.Header.Workload.Trigger, before, after, end.Abort+end.Stall)))
	}
	if !slices.Equal(got, want) {
		s.Errorf("recordings = %q, want %q", got, want)
	}
}

func TestSplitterMakesOneRecordingForEachChange(t *testing.T) {
	for name, script := range map[string]func(*simulation){
		"nothing at rest": func(s *simulation) { s.want() },
		"a rollout, with its phases named as they come": func(s *simulation) {
			s.change()
			s.replace(0, time.Second)
			s.want("none 0+10")
			if got, want := strings.Join(s.phases, " "), "steady scale-up replace drain settle steady"; got != want {
				s.Errorf("phases = %s, want %s", got, want)
			}
		},
		"a rollout whose pod is seen first": func(s *simulation) {
			s.see(recording.Fact{Pod: &recording.Pod{UID: "1", Spec: &recording.PodSpec{}}})
			s.pass(300 * time.Millisecond)
			s.change()
			s.replace(0, time.Second)
			s.want("none 0+10")
		},
		"an eviction with drops, and not one without": func(s *simulation) {
			s.replace(0, time.Second)
			s.pass(time.Minute)
			s.replace(1, 0)
			s.want("between rollouts 0+10")
		},
		"a crash from before it was seen": func(s *simulation) {
			s.fail(2 * time.Second)
			s.see(recording.Fact{Pod: &recording.Pod{UID: "0"}})
			s.want("between rollouts 0+20")
		},
		"a drop that is dated before what is kept": func(s *simulation) {
			s.inbox.Request(recording.Request{Seq: s.seq, Error: recording.WSCut})
			s.seq++
			s.want("between rollouts 1+0")
		},
		"drops at rest": func(s *simulation) {
			s.fail(time.Second)
			s.want("between rollouts 10+0")
		},
		"an eviction's drops out of the rollout that follows it": func(s *simulation) {
			s.replace(0, time.Second)
			s.change()
			s.replace(1, 0)
			s.want("between rollouts 0+10", "none 0+0")
		},
		"a rollout that came and went while the watch was cut": func(s *simulation) {
			s.state.Down = 1
			s.pass(10 * time.Second)
			s.fail(time.Second)
			s.pass(time.Minute)
			s.state.Down = 0
			s.change()
			s.replace(0, 0)
			s.want("none 0+10")
		},
		"no verdict on a target that was failing already": func(s *simulation) {
			s.fail(6 * time.Second)
			s.change()
			s.replace(0, 0)
			s.want("none 60+0 dead-baseline")
		},
		"a stall, and the rest of that rollout": func(s *simulation) {
			s.change()
			s.state.Obstacle, s.state.Revisions = watch.Obstacle{Reason: recording.Quota}, 2
			s.pass(5 * time.Minute)
			if want := (Condition{Watching: true, Rolling: true, Stall: recording.Quota}); s.condition != want {
				s.Errorf("condition = %+v, want %+v", s.condition, want)
			}
			s.state.Obstacle = watch.Obstacle{}
			s.replace(0, time.Second)
			if s.want("none 0+0 quota", "none 0+10"); s.condition != (Condition{Watching: true}) {
				s.Errorf("condition = %+v at rest", s.condition)
			}
		},
		"a paused rollout as one": func(s *simulation) {
			s.change()
			s.state.Obstacle = watch.Obstacle{Reason: recording.Paused}
			s.pass(5 * time.Minute)
			s.state.Obstacle = watch.Obstacle{}
			s.replace(0, 0)
			s.want("none 0+0")
		},
	} {
		t.Run(name, func(t *testing.T) { simulate(t, nil, script) })
	}
}

func TestSplitterDoesNotPassARolloutThatItJoinedLate(t *testing.T) {
	simulate(t, func(s *simulation) { s.state.Complete, s.state.Revisions = false, 2 }, func(s *simulation) {
		s.replace(0, 0)
		s.want("none 0+0 joined-late")
	})
}

func TestEachDropIsInOneRecordingThatStandsAlone(t *testing.T) {
	for seed := range uint64(20) {
		simulate(t, nil, func(s *simulation) {
			random := rand.New(rand.NewPCG(seed, 0))
			length := func(most int) time.Duration { return time.Duration(random.IntN(most*10)) * tickEvery }
			for pod := range 10 {
				if s.fail(length(3)); random.IntN(2) == 0 {
					s.change()
				}
				s.replace(pod, length(2))
				s.pass(length(25))
			}
			for _, r := range s.inFlight {
				s.inbox.Request(r)
			}
			time.Sleep(time.Minute)
			s.splitter.finish(context.Canceled)

			seen := map[uint64]bool{}
			for _, rec := range s.recordings {
				_ = rec.EachRequest(func(r recording.Request) {
					if _, twice := seen[r.Seq]; twice {
						s.Fatalf("seed %d: request %d is in two recordings", seed, r.Seq)
					}
					if seen[r.Seq] = true; r.Dropped() {
						s.dropped--
					}
				})
				initial := slices.DeleteFunc(rec.Facts, func(f recording.Fact) bool { return !f.Initial || f.Pod == nil })
				if len(initial) == 0 || len(initial) > 2 || initial[0].Pod.Spec == nil {
					s.Errorf("seed %d: a recording starts with the pods %+v, want the living ones, with their specs", seed, initial)
				}
			}
			if s.dropped != 0 || len(s.recordings) == 0 {
				s.Errorf("seed %d: %d drops are in none of %d recordings", seed, s.dropped, len(s.recordings))
			}
		})
	}
}
