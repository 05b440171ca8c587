package report_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

var earlierStop = recording.Fact{Initial: true, Event: &recording.Event{Reason: "Killing", Age: 20 * time.Second}}

func TestRaceNamesTheRightPod(t *testing.T) {
	t.Parallel()
	for _, checked := range []bool{true, false} {
		s := newFakeRollout()
		s.checked = checked
		r := s.analyze(t)
		wantCauses(t, r, "endpoint-race")
		for _, drop := range r.Drops {
			if drop.Pod != s.truth[drop.Seq] || drop.Confidence != "likely" {
				t.Fatalf("with checks %v: drop %+v went to %s", checked, drop, s.truth[drop.Seq])
			}
		}
	}
}

func TestOverlappingStopsAreAmbiguousAndListTheTruePod(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.lag = 7 * time.Second
	r := s.analyze(t)
	wantCauses(t, r, "endpoint-race")
	ambiguous := 0
	for _, drop := range r.Drops {
		if ambiguous += min(1, len(drop.Candidates)); !slices.Contains(append(drop.Candidates, drop.Pod), s.truth[drop.Seq]) {
			t.Fatalf("drop %+v went to %s", drop, s.truth[drop.Seq])
		}
	}
	if ambiguous == 0 {
		t.Error("no drop is ambiguous, though two dead pods were routed to at once")
	}
}

func TestSleepAdvice(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name       string
		change     func(*fakeRollout)
		fix, patch string
	}{
		{"none yet", func(*fakeRollout) {}, "Add a preStop sleep of 3 s, with a grace period of 30 s", `{"sleep":{"seconds":3}}`},
		{"before Kubernetes 1.30", func(s *fakeRollout) { s.header.Workload.Kubernetes = "v1.29.4-eks" }, "3 s", `{"exec":{"command":["sleep","3"]}}`},
		{"too short for slow routes", func(s *fakeRollout) { s.withSleep(time.Second).lag = 3500 * ms }, "from 1 s to 6 s", `"seconds":6`},
		{"beyond the grace period", func(s *fakeRollout) { s.spec.Grace, s.lag = 5*time.Second, 3500*ms }, "grace period of 11 s", `"terminationGracePeriodSeconds":11`},
		{"by exec", func(s *fakeRollout) { s.withSleep(500 * ms).spec.Containers[0].PreStop.Kind = "exec" }, "Raise", `"exec":null`},
		{"beside a hook that does more", func(s *fakeRollout) { s.spec.Containers[0].PreStop = &recording.Hook{Kind: "exec", DoesMore: true} },
			"before its own work", "null"},
		{"that the new pods have", func(s *fakeRollout) {
			spec := newFakeRollout().withSleep(3 * time.Second).spec
			s.more = []recording.Fact{{At: deletedAt(fakePods), Pod: &recording.Pod{UID: "new-4", Name: "new-4", Spec: &spec}}}
		}, "already have a preStop sleep of 3 s", "null"},
		{"where the Service routes to any pod", func(s *fakeRollout) { s.header.Workload.PublishesNotReady = true },
			"Turn off publishNotReadyAddresses on service/shop", "null"},
		{"with a second container", func(s *fakeRollout) {
			s.spec.Containers = append(s.spec.Containers, recording.ContainerSpec{Name: "cache"})
		},
			"Add", `"name":"cache"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newFakeRollout()
			c.change(s)
			r := s.analyze(t)
			wantCauses(t, r, "endpoint-race")
			patch, _ := json.Marshal(r.Findings[0].Patch)
			if fix := r.Findings[0].Fix; !strings.Contains(fix, c.fix) || !strings.Contains(string(patch), c.patch) {
				t.Errorf("fix = %q with patch %s, want %q and %s", fix, patch, c.fix, c.patch)
			}
		})
	}
}

func TestWhatIsNotTheRolloutsIsNotBlamedOnIt(t *testing.T) {
	t.Parallel()
	noise := func(r *recording.Request, _ string, chance float64) {
		if chance < 0.03 {
			answer(r, 500)
		}
	}
	stale := func(r *recording.Request, _ string, chance float64) {
		if chance < 0.015 {
			lose(r)
		}
	}
	t.Run("errors in the baseline", func(t *testing.T) {
		s := newFakeRollout().withSleep(3 * time.Second)
		s.fault = noise
		r := s.analyze(t)
		if wantCauses(t, r, "background"); !strings.Contains(r.Summary, "None is tied to this rollout") {
			t.Errorf("summary = %q", r.Summary)
		}
	})
	t.Run("errors in the baseline, beside a race", func(t *testing.T) {
		s := newFakeRollout()
		s.fault = noise
		r := s.analyze(t)
		wantCauses(t, r, "endpoint-race", "background")
		for _, drop := range r.Drops {
			if (drop.Error == "http-500") != (drop.Cause == "background") {
				t.Fatalf("drop %+v has the other's cause", drop)
			}
		}
	})
	t.Run("stale entries", func(t *testing.T) {
		s := newFakeRollout().withSleep(3 * time.Second)
		s.fault, s.more = stale, []recording.Fact{earlierStop}
		wantCauses(t, s.analyze(t), "stale-route")
	})
	t.Run("many stale entries, from this rollout's race", func(t *testing.T) {
		s := newFakeRollout()
		s.header.Load.Route = recording.UnknownRoute
		s.fault = func(r *recording.Request, _ string, chance float64) {
			if r.Start > deletedAt(1) && chance < 0.13 {
				lose(r)
			}
		}
		r := s.analyze(t)
		if wantCauses(t, r, "endpoint-race", "stale-route"); r.Findings[0].Cause != "stale-route" || r.Findings[1].Outlast > 3 {
			t.Errorf("findings = %+v, want the stale entries kept out of the race and its sleep", r.Findings)
		}
	})
	t.Run("a few stale entries, after a race that outlasts the rollout", func(t *testing.T) {
		s := newFakeRollout().withSleep(time.Second)
		s.lag = 6500 * ms
		s.fault = func(r *recording.Request, _ string, chance float64) {
			if r.Start > deletedAt(1) && chance < 0.04 {
				lose(r)
			}
		}
		r := s.analyze(t)
		if wantCauses(t, r, "endpoint-race", "stale-route"); r.Findings[0].Cause != "endpoint-race" || math.Abs(r.Findings[0].Outlast-s.lag.Seconds()) > 0.5 {
			t.Errorf("findings = %+v, want the race first, with its lag of %s", r.Findings, s.lag)
		}
	})
	t.Run("stale entries that a proxy answers with 502, some of them soon", func(t *testing.T) {
		s := newFakeRollout()
		s.header.Load.Route = recording.UnknownRoute
		s.fault = func(r *recording.Request, _ string, chance float64) {
			if r.Start > deletedAt(1) && chance < 0.02 {
				answer(r, 502)
				r.End += time.Duration(chance / 0.02 * float64(time.Second))
			}
		}
		if causes := causesOf(s.analyze(t)); !slices.Contains(causes, "stale-route") || slices.Contains(causes, "bad-revision") {
			t.Errorf("causes = %v, want stale-route and no bad-revision", causes)
		}
	})
	t.Run("stale entries, beside a race", func(t *testing.T) {
		s := newFakeRollout()
		s.fault, s.more = stale, []recording.Fact{earlierStop}
		r := s.analyze(t)
		if wantCauses(t, r, "endpoint-race", "stale-route"); !strings.Contains(r.Findings[0].Fix, "sleep of 3 s") {
			t.Errorf("fix = %q, want one for the lag of 1 s", r.Findings[0].Fix)
		}
	})
}

func TestNewPodsThatFail(t *testing.T) {
	t.Parallel()
	t.Run("for good", func(t *testing.T) {
		s := newFakeRollout().withSleep(3 * time.Second)
		s.fault = func(r *recording.Request, pod string, chance float64) {
			if strings.HasPrefix(pod, "new") && chance < 0.05 {
				answer(r, 500)
			}
		}
		wantCauses(t, s.analyze(t), "bad-revision")
	})
	t.Run("with quick 502s behind a proxy, beside a race", func(t *testing.T) {
		s := newFakeRollout()
		s.header.Load.Route = recording.UnknownRoute
		s.fault = func(r *recording.Request, pod string, chance float64) {
			if strings.HasPrefix(pod, "new") && chance < 0.05 {
				answer(r, 502)
			}
		}
		if causes := causesOf(s.analyze(t)); !slices.Contains(causes, "bad-revision") || slices.Contains(causes, "stale-route") {
			t.Errorf("causes = %v, want bad-revision and no stale-route", causes)
		}
	})
	t.Run("at first", func(t *testing.T) {
		s := newFakeRollout().withSleep(3 * time.Second)
		s.fault = func(r *recording.Request, pod string, _ float64) {
			if strings.HasPrefix(pod, "new") && r.Start < deletedAt(int(pod[4]-'0'))+1500*ms {
				answer(r, 500)
			}
		}
		wantCauses(t, s.analyze(t), "not-ready")
	})
}

func TestTimeAloneCannotTellAStopFromAStart(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.checked, s.spec.Containers[0].Readiness = false, nil
	if r := s.analyze(t); r.Findings[0].Alternatives["not-ready"] == 0 {
		t.Errorf("finding %+v, want not-ready as an alternative", r.Findings[0])
	}
	s.checked = true
	if r := s.analyze(t); len(r.Findings[0].Alternatives) > 0 {
		t.Errorf("finding %+v, want the checks to rule not-ready out", r.Findings[0])
	}
}

func TestDropsInABlindIntervalAreAmbiguous(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.more = []recording.Fact{{At: deletedAt(0) + 2*time.Second, Gap: &recording.Gap{From: fakeTrigger, Resource: "pods"}}}
	r := s.analyze(t)
	if first, last := r.Drops[0], r.Drops[len(r.Drops)-1]; first.Confidence != "ambiguous" || last.Confidence != "likely" || len(r.Blind) != 1 {
		t.Errorf("first drop %+v, last %+v, blind %v", first, last, r.Blind)
	}
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	budget := func(b recording.Budget) func(*fakeRollout) { return func(s *fakeRollout) { s.header.Budget = b } }
	clean := func(change func(*fakeRollout)) func(*fakeRollout) {
		return func(s *fakeRollout) { change(s.withSleep(3 * time.Second)) }
	}
	alter := func(every uint64, change func(*recording.Request)) func(*fakeRollout) {
		return clean(func(s *fakeRollout) {
			s.fault = func(r *recording.Request, _ string, _ float64) {
				if r.Seq%every == every-1 {
					change(r)
				}
			}
		})
	}
	// stalled makes a rollout with a race, in which the prober itself stalls on one request in so many.
	stalled := func(every uint64, took time.Duration) func(*fakeRollout) {
		return func(s *fakeRollout) {
			s.fault = func(r *recording.Request, _ string, _ float64) {
				if r.Seq%every == every-1 {
					r.Unsent, r.Error, r.End = true, recording.ProberStalled, r.Start+took
				}
			}
		}
	}
	for name, c := range map[string]struct {
		change  func(*fakeRollout)
		verdict report.Verdict
		reason  string
	}{
		"clean":                {clean(func(*fakeRollout) {}), report.Pass, ""},
		"drops":                {func(*fakeRollout) {}, report.Fail, "over-budget"},
		"within a count":       {budget(recording.Budget{MaxDropped: new(1000)}), report.Pass, ""},
		"over a count":         {budget(recording.Budget{MaxDropped: new(3)}), report.Fail, "over-budget"},
		"within a ratio":       {budget(recording.Budget{MaxDroppedRatio: new(0.1)}), report.Pass, ""},
		"over a ratio":         {budget(recording.Budget{MaxDroppedRatio: new(0.001)}), report.Fail, "over-budget"},
		"within phases":        {budget(recording.Budget{MaxDroppedIn: map[string]int{"replace": 999, "drain": 999, "settle": 999}}), report.Pass, ""},
		"in an unlisted phase": {budget(recording.Budget{MaxDroppedIn: map[string]int{"replace": 999}}), report.Fail, "over-budget"},
		"within an outage":     {budget(recording.Budget{MaxOutage: 2 * time.Second}), report.Pass, ""},
		"over an outage":       {budget(recording.Budget{MaxOutage: 500 * ms}), report.Fail, "over-budget"},
		"too slow a rollout":   {clean(budget(recording.Budget{MaxRolloutTime: 10 * time.Second})), report.Fail, "over-budget"},
		"steady latency":       {clean(budget(recording.Budget{MaxP99Ratio: 2, MaxRolloutTime: time.Minute})), report.Pass, ""},
		"rising latency": {clean(func(s *fakeRollout) {
			s.header.Budget.MaxP99Ratio = 2
			s.fault = func(r *recording.Request, _ string, _ float64) { r.End += r.Start / 500 }
		}), report.Fail, "over-budget"},
		"cut":                                 {clean(func(s *fakeRollout) { s.end = nil }), report.Inconclusive, "recording-cut"},
		"agent lost":                          {func(s *fakeRollout) { s.end.Abort = recording.AgentLost }, report.Inconclusive, "agent-lost"},
		"stalled":                             {func(s *fakeRollout) { s.end.Stall = recording.ImagePull }, report.RolloutFailed, "image-pull"},
		"one unsent":                          {alter(5000, func(r *recording.Request) { r.Unsent, r.Error = true, "out-of-ports" }), report.Inconclusive, "rate-not-held"},
		"many late":                           {alter(5, func(r *recording.Request) { r.Start, r.End = r.Start+200*ms, r.End+200*ms }), report.Inconclusive, "rate-not-held"},
		"drops, and a few doubtful time-outs": {stalled(1000, time.Second), report.Fail, "over-budget"},
		"drops, and many doubtful time-outs":  {stalled(50, time.Second), report.Inconclusive, "rate-not-held"},
		"drops, and a few requests skipped":   {stalled(1000, 0), report.Inconclusive, "rate-not-held"},
		"only a few doubtful time-outs":       {clean(stalled(1000, time.Second)), report.Inconclusive, "rate-not-held"},
		"a few late":                          {alter(500, func(r *recording.Request) { r.Start, r.End = r.Start+200*ms, r.End+200*ms }), report.Pass, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFakeRollout()
			c.change(s)
			if r := s.analyze(t); r.Verdict != c.verdict || r.Reason != c.reason {
				t.Errorf("got %s (%s), want %s (%s): %s", r.Verdict, r.Reason, c.verdict, c.reason, r.Summary)
			}
		})
	}
	t.Run("no pod replaced", func(t *testing.T) {
		s := newFakeRollout().withSleep(3 * time.Second)
		still := slices.DeleteFunc(s.facts(), func(f recording.Fact) bool { return !f.Initial && f.Trigger == nil && f.End == nil })
		if r := analyze(t, s.header, still, s.requests()); r.Verdict != report.Inconclusive || r.Reason != "no-pod-replaced" {
			t.Errorf("got %s (%s), want inconclusive", r.Verdict, r.Reason)
		}
	})
}
