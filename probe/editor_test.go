package probe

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

	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// studio plays a cluster and its load to an editor, on a fake clock.
type studio struct {
	*testing.T
	editor *editor
	state  watch.Snapshot
	news   *inbox
	epoch  time.Time
	// failing makes the requests that come due time out.
	failing  bool
	seq      uint64
	inFlight []recording.Request

	phases     []string
	dropped    int
	condition  Condition
	recordings []*recording.Recording
}

func (s *studio) Snapshot(time.Time) watch.Snapshot { return s.state }
func (s *studio) Rest()                             { s.state.Old, s.state.New, s.state.NewReady = s.state.Old+s.state.New, 0, 0 }
func (s *studio) Condition(c Condition)             { s.condition = c }

func (s *studio) Request(phase string, r recording.Request) {
	if r.Dropped() {
		s.dropped++
	} else {
		s.phases = slices.Compact(append(s.phases, phase))
	}
}

func (s *studio) Recording(file []byte) {
	rec, err := recording.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil || rec.Cut {
		s.Fatalf("a recording is not whole: %v", err)
	}
	s.recordings = append(s.recordings, rec)
}

func inStudio(t *testing.T, before, play func(*studio)) {
	// The codecs are made once, and their channels must not belong to one fake clock.
	var file bytes.Buffer
	recording.NewWriter(&file, recording.Header{})
	if _, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len())); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		s := &studio{T: t, news: &inbox{}, epoch: time.Now()}
		s.state.Desired, s.state.Old, s.state.Revisions, s.state.Complete = 1, 1, 1, true
		s.news.Fact(recording.Fact{Initial: true, Status: &recording.Status{Complete: true}})
		s.news.Fact(recording.Fact{Initial: true, Pod: &recording.Pod{UID: "0", Spec: &recording.PodSpec{Port: 80}}})
		if before != nil {
			before(s)
		}
		plan := &Plan{Header: recording.Header{Workload: &recording.Workload{}}}
		s.editor = newEditor(plan, &Monitor{options: DefaultOptions()}, s.epoch, s, s.news, s)
		s.pass(20 * time.Second)
		play(s)
	})
}

// pass sends a request at each turn.
func (s *studio) pass(length time.Duration) {
	for range length / monitorEvery {
		due := time.Since(s.epoch) + monitorEvery/2
		r := recording.Request{Seq: s.seq, Due: due, Start: due, End: due}
		if s.seq++; s.failing {
			r.Error, r.End = recording.Timeout, due+5*time.Second
		}
		time.Sleep(monitorEvery)
		s.inFlight = slices.DeleteFunc(append(s.inFlight, r), func(r recording.Request) bool {
			if r.End <= time.Since(s.epoch) {
				s.news.Request(r)
			}
			return r.End <= time.Since(s.epoch)
		})
		if s.state.Blind > 0 {
			s.state.Blind += monitorEvery
		}
		if err := s.editor.turn(); err != nil {
			s.Fatal(err)
		}
	}
}

func (s *studio) fail(length time.Duration) {
	s.failing = true
	s.pass(length)
	s.failing = false
}

func (s *studio) see(fact recording.Fact) {
	fact.At = time.Since(s.epoch)
	s.news.Fact(fact)
}

func (s *studio) change() {
	s.state.Changes, s.state.ChangedAt, s.state.Complete = s.state.Changes+1, time.Now(), false
	s.see(recording.Fact{Status: &recording.Status{Template: s.state.Changes}})
}

// replace swaps the one pod, whose stop drops requests for a while.
func (s *studio) replace(old int, drops time.Duration) {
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

// want lets all settle, and compares each recording's trigger, its drops before and after that, and its end.
func (s *studio) want(want ...string) {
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

func TestEditorCuts(t *testing.T) {
	for name, play := range map[string]func(*studio){
		"nothing at rest": func(s *studio) { s.want() },
		"a rollout, with its phases named as they come": func(s *studio) {
			s.change()
			s.replace(0, time.Second)
			s.want("none 0+10")
			if got, want := strings.Join(s.phases, " "), "steady scale-up replace drain settle steady"; got != want {
				s.Errorf("phases = %s, want %s", got, want)
			}
		},
		"a rollout whose pod is seen first": func(s *studio) {
			s.see(recording.Fact{Pod: &recording.Pod{UID: "1", Spec: &recording.PodSpec{}}})
			s.pass(300 * time.Millisecond)
			s.change()
			s.replace(0, time.Second)
			s.want("none 0+10")
		},
		"an eviction with drops, and not one without": func(s *studio) {
			s.replace(0, time.Second)
			s.pass(time.Minute)
			s.replace(1, 0)
			s.want("between rollouts 0+10")
		},
		"a crash from before it was seen": func(s *studio) {
			s.fail(2 * time.Second)
			s.see(recording.Fact{Pod: &recording.Pod{UID: "0"}})
			s.want("between rollouts 0+20")
		},
		"a drop that is dated before what is kept": func(s *studio) {
			s.news.Request(recording.Request{Seq: s.seq, Error: recording.WSCut})
			s.seq++
			s.want("between rollouts 1+0")
		},
		"drops at rest": func(s *studio) {
			s.fail(time.Second)
			s.want("between rollouts 10+0")
		},
		"an eviction's drops out of the rollout that follows it": func(s *studio) {
			s.replace(0, time.Second)
			s.change()
			s.replace(1, 0)
			s.want("between rollouts 0+10", "none 0+0")
		},
		"a rollout that came and went while the watch was cut": func(s *studio) {
			s.state.Blind = 1
			s.pass(10 * time.Second)
			s.fail(time.Second)
			s.pass(time.Minute)
			s.state.Blind = 0
			s.change()
			s.replace(0, 0)
			s.want("none 0+10")
		},
		"no verdict on a target that was failing already": func(s *studio) {
			s.fail(6 * time.Second)
			s.change()
			s.replace(0, 0)
			s.want("none 60+0 dead-baseline")
		},
		"a stall, and the rest of that rollout": func(s *studio) {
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
		"a paused rollout as one": func(s *studio) {
			s.change()
			s.state.Obstacle = watch.Obstacle{Reason: recording.Paused}
			s.pass(5 * time.Minute)
			s.state.Obstacle = watch.Obstacle{}
			s.replace(0, 0)
			s.want("none 0+0")
		},
	} {
		t.Run(name, func(t *testing.T) { inStudio(t, nil, play) })
	}
}

func TestEditorDoesNotPassARolloutThatItJoinedLate(t *testing.T) {
	inStudio(t, func(s *studio) { s.state.Complete, s.state.Revisions = false, 2 }, func(s *studio) {
		s.replace(0, 0)
		s.want("none 0+0 joined-late")
	})
}

func TestEachDropIsInOneRecordingThatStandsAlone(t *testing.T) {
	for seed := range uint64(20) {
		inStudio(t, nil, func(s *studio) {
			random := rand.New(rand.NewPCG(seed, 0))
			length := func(most int) time.Duration { return time.Duration(random.IntN(most*10)) * monitorEvery }
			for pod := range 10 {
				if s.fail(length(3)); random.IntN(2) == 0 {
					s.change()
				}
				s.replace(pod, length(2))
				s.pass(length(25))
			}
			for _, r := range s.inFlight {
				s.news.Request(r)
			}
			time.Sleep(time.Minute)
			s.editor.finish(context.Canceled)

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
