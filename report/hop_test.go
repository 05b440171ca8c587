package report_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// askEvery adds direct requests to the pods of one age, five a second during a span, with the error that outcome gives.
func (s *fakeRollout) askEvery(age string, from, to time.Duration, failure string) {
	for at := from; at < to; at += 200 * ms {
		for i := range fakePods {
			s.more = append(s.more, recording.Fact{At: at, Check: &recording.Check{Pod: fmt.Sprint(age, "-", i), Port: 80, Took: ms, Asked: true, Error: failure}})
		}
	}
}

func behindProxy() *fakeRollout {
	s := newFakeRollout().withSleep(3 * time.Second)
	s.header.Load.Route = recording.Proxied
	return s
}

func TestAFrontThatAddsPodsLate(t *testing.T) {
	t.Parallel()
	lastOld := deletedAt(fakePods-1) + 20*ms
	for name, c := range map[string]struct {
		until        time.Duration
		asks, page   bool
		cause, basis string
	}{
		"by timing alone":              {24 * time.Second, false, false, "late-registration", "inferred"},
		"with the witness":             {24 * time.Second, true, false, "late-registration", "seen"},
		"by its own page":              {24 * time.Second, false, true, "late-registration", "seen"},
		"to the end, with the witness": {fakeLength, true, false, "late-registration", "seen"},
		"to the end, by timing alone":  {fakeLength, false, false, "bad-revision", "inferred"},
	} {
		t.Run(name, func(t *testing.T) {
			s := behindProxy()
			s.route = func(r *recording.Request) {
				if r.Start > lastOld && r.Start < c.until {
					if answer(r, 503); c.page {
						r.Detail = recording.NoBackend
					}
				}
			}
			if c.asks {
				s.askEvery("new", lastOld, c.until, "")
			}
			r := s.analyze(t)
			if f := r.Findings[0]; f.Cause != c.cause || f.Basis != c.basis {
				t.Fatalf("got %+v, want %s, %s", f, c.cause, c.basis)
			}
			if c.cause != "late-registration" {
				return
			}
			wait, _ := r.Patch["spec"].(map[string]any)["minReadySeconds"].(int)
			if len(r.Findings) > 1 || len(r.Findings[0].Pods) > 0 || time.Duration(wait)*time.Second <= c.until-deletedAt(0) {
				t.Errorf("got %+v and patch %v, want no pod named, and a wait longer than the lag", r.Findings, r.Patch)
			}
		})
	}
}

func TestTheRoundTripIsNotTheServersWork(t *testing.T) {
	t.Parallel()
	const roundTrip = 120 * ms
	for _, measured := range []bool{true, false} {
		s := newFakeRollout()
		s.header.Load.Route = recording.Proxied
		s.route = func(r *recording.Request) {
			r.Start, r.End = max(0, r.Start-roundTrip*3/2), r.End+roundTrip/2
			r.Due = r.Start
		}
		if measured {
			s.more = []recording.Fact{{Sender: &recording.Sender{RoundTrip: roundTrip}}}
		}
		r := s.analyze(t)
		if wantCauses(t, r, "endpoint-race"); r.Path.RoundTrip < 115 || r.Path.RoundTrip > 125 {
			t.Errorf("measured %v: the round trip is %g ms, want about 120", measured, r.Path.RoundTrip)
		}
	}
}

func TestErrorsThatEndedInTheBaselineExcuseNoLaterOnes(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.header.Load.Route = recording.Proxied
	s.route = func(r *recording.Request) {
		if r.Start < time.Second && r.Seq%2 == 0 {
			answer(r, 502)
		}
	}
	for _, drop := range s.analyze(t).Drops {
		if (drop.Phase == recording.Baseline) != (drop.Cause == "background") {
			t.Fatalf("drop %+v has the other's cause", drop)
		}
	}
}

// logged runs s once to learn its drops, and adds a proxy's log of them. Where retried, the proxy saved them all.
func (s *fakeRollout) logged(retried bool) *fakeRollout {
	log := recording.AccessLog{Source: "front.log"}
	for _, r := range s.requests() {
		pod := s.truth[r.Seq]
		i := slices.IndexFunc(log.Upstreams, func(u recording.Upstream) bool { return u.Peer == pod })
		if i < 0 {
			i, log.Upstreams = len(log.Upstreams), append(log.Upstreams, recording.Upstream{Peer: pod, First: r.Seq})
		}
		if log.Upstreams[i].Last = r.Seq; r.Error == "" {
			continue
		}
		attempts := []recording.Attempt{{Peer: pod, Outcome: map[int]string{502: recording.Refused, 504: recording.Unreachable}[r.Status]}}
		if retried {
			attempts = append(attempts, recording.Attempt{Peer: "new-0", Outcome: recording.Application})
		}
		s.more = append(s.more, recording.Fact{Logged: &recording.Logged{Seq: r.Seq, Attempts: attempts}})
	}
	if s.more = append(s.more, recording.Fact{AccessLog: &log}); retried {
		s.route = func(r *recording.Request) { r.Status, r.Error = 200, "" }
	}
	return s
}

func TestAnAccessLogNamesThePodAndTheLag(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.header.Load.Route, s.lag = recording.Proxied, 7*time.Second
	r := s.logged(false).analyze(t)
	wantCauses(t, r, "endpoint-race")
	for _, drop := range r.Drops {
		if drop.Pod != s.truth[drop.Seq] || drop.Confidence != "exact" {
			t.Fatalf("drop %+v went to %s", drop, s.truth[drop.Seq])
		}
	}
	if lag := *r.Path.DropsPods; r.Findings[0].Basis != "seen" || lag < 6.5 || lag > 7 || *r.Path.AddsPods > 0.5 {
		t.Errorf("got %+v, and lags of %g s and %g s", r.Findings[0], *r.Path.AddsPods, lag)
	}
}

func TestRequestsThatOnlyARetrySavedAreReported(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.header.Load.Route = recording.Proxied
	lost := s.analyze(t).Requests.Dropped
	r := s.logged(true).analyze(t)
	if r.Requests.Dropped != 0 || r.Path.SavedByRetry != lost || lost == 0 {
		t.Fatalf("%d dropped and %d saved, want 0 and %d", r.Requests.Dropped, r.Path.SavedByRetry, lost)
	}
	wantParts(t, strings.Join(strings.Fields(outputOf(t, textWriter(r.WriteText, false))), " "), "a POST would have been lost", "preStop")
}

func TestTheWitnessTellsWhoseFaultItIs(t *testing.T) {
	t.Parallel()
	t.Run("all pods fail alike", func(t *testing.T) {
		s, from := newFakeRollout().withSleep(3*time.Second), deletedAt(0)+200*ms
		s.fault = func(r *recording.Request, _ string, _ float64) {
			if r.Start > from && r.Start < from+1500*ms {
				answer(r, 500)
			}
		}
		if causes := causesOf(s.analyze(t)); slices.Contains(causes, "unexplained") {
			t.Fatalf("causes = %v: by timing alone this should look like a pod's", causes)
		}
		s.askEvery("old", from, from+1500*ms, "http-500")
		r := s.analyze(t)
		wantCauses(t, r, "unexplained")
		wantAdvice(t, r.Findings[0].Fix, "depend on")
	})
	t.Run("only the front fails", func(t *testing.T) {
		s := behindProxy()
		s.route = func(r *recording.Request) {
			if r.Start > 23*time.Second && r.Seq%2 == 0 {
				answer(r, 500)
			}
		}
		wantCauses(t, s.analyze(t), "bad-revision")
		s.askEvery("new", 23*time.Second, fakeLength, "")
		r := s.analyze(t)
		wantCauses(t, r, "unexplained")
		wantAdvice(t, r.Findings[0].Fix, "proxy's own log", "Roll back")
	})
}

func TestExplainWeighsEveryCause(t *testing.T) {
	t.Parallel()
	for _, file := range catalogFiles(t) {
		r := catalogReport(t, file)
		for _, drop := range []int{0, len(r.Drops) / 2, len(r.Drops) - 1} {
			e, err := r.Explain(r.Drops[drop].Seq)
			if err != nil {
				t.Fatal(err)
			}
			first := e.Causes[0]
			if len(e.Causes) != len(report.Causes()) || first.Cause != r.Drops[drop].Cause || len(first.For) == 0 && first.Cause != "unexplained" {
				t.Errorf("%s: drop %+v is explained by %+v", file, r.Drops[drop], first)
			}
		}
		if _, err := r.Explain(1 << 40); err == nil || !strings.Contains(err.Error(), fmt.Sprint("such as ", r.Drops[0].Seq)) {
			t.Errorf("%s: got %v, want a drop suggested", file, err)
		}
	}
}
