package report_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

const ms = time.Millisecond

// fakeRollout makes up the recording of a rollout, for the cases that a real cluster cannot reproduce reliably.
// Four pods are replaced, 4 s apart, from 6 s on. Requests go out every 5 ms until 30 s.
type fakeRollout struct {
	header recording.Header
	// spec is every pod's. stopAfter is how long after deletion a pod stops accepting.
	spec      recording.PodSpec
	stopAfter time.Duration
	// lag is how long routes outlive an endpoint.
	lag     time.Duration
	checked bool
	end     *recording.End
	more    []recording.Fact
	// fault may fail a request that reached a running pod.
	fault func(r *recording.Request, pod string, chance float64)
	// route, if set, has the last word on every request.
	route func(r *recording.Request)

	// truth is the pod that each request went to, by its Seq.
	truth []string
}

const (
	fakePods    = 4
	fakeTrigger = 5 * time.Second
	fakeLength  = 30 * time.Second
)

func newFakeRollout() *fakeRollout {
	return &fakeRollout{
		header: recording.Header{
			Started: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
			Load: recording.Load{
				Protocol: "http", Rate: 200, Route: recording.Direct, ResponseTimeout: time.Second,
				Targets: []recording.Target{{Method: "GET", URL: "http://shop/"}},
			},
			Workload: &recording.Workload{Namespace: "prod", Kind: "Deployment", Name: "shop", Service: "shop", Kubernetes: "v1.31.0"},
		},
		spec: recording.PodSpec{Grace: 30 * time.Second, Port: 80, Containers: []recording.ContainerSpec{{
			Name: "app", Ports: []int{80}, Readiness: &recording.Probe{Kind: "http", Port: 80},
		}}},
		stopAfter: 20 * ms, lag: time.Second, checked: true, end: &recording.End{},
		fault: func(*recording.Request, string, float64) {},
	}
}

func (s *fakeRollout) withSleep(sleep time.Duration) *fakeRollout {
	s.spec.Containers[0].PreStop, s.stopAfter = &recording.Hook{Kind: "sleep", Sleep: sleep}, sleep+20*ms
	return s
}

func deletedAt(i int) time.Duration { return time.Duration(6+4*i) * time.Second }

func (s *fakeRollout) facts() []recording.Fact {
	status := func(template, updated int) *recording.Status {
		return &recording.Status{Template: template, Desired: fakePods, Updated: updated, Complete: updated == fakePods, MaxUnavailable: "0"}
	}
	facts := []recording.Fact{
		{Initial: true, Status: status(1, fakePods)}, {At: fakeTrigger, Trigger: &recording.Trigger{}},
		{At: fakeTrigger + ms, Status: status(2, 0)}, {At: deletedAt(fakePods-1) + 30*ms, Status: status(2, fakePods)},
	}
	for i := range fakePods {
		old, young, deleted := fmt.Sprint("old-", i), fmt.Sprint("new-", i), deletedAt(i)
		running := []recording.ContainerState{{Name: "app", Running: true}}
		exited := []recording.ContainerState{{Name: "app", Exit: &recording.Exit{}}}
		stopped := deleted + s.stopAfter
		facts = append(facts,
			recording.Fact{Initial: true, Pod: &recording.Pod{UID: old, Name: old, Ready: true, Spec: &s.spec, Containers: running}},
			recording.Fact{Initial: true, Endpoint: &recording.Endpoint{Pod: old, Ready: true}},
			recording.Fact{At: deleted - 900*ms, Pod: &recording.Pod{UID: young, Name: young, Spec: &s.spec}},
			recording.Fact{At: deleted - 10*ms, Endpoint: &recording.Endpoint{Pod: young, Ready: true}},
			recording.Fact{At: deleted, Pod: &recording.Pod{UID: old, Name: old, Deleting: true, Containers: running}},
			recording.Fact{At: deleted + 15*ms, Endpoint: &recording.Endpoint{Pod: old}},
			recording.Fact{At: stopped + 400*ms, Pod: &recording.Pod{UID: old, Name: old, Deleting: true, Containers: exited}},
			recording.Fact{At: stopped + 900*ms, Pod: &recording.Pod{UID: old, Name: old, Deleting: true, Gone: true, Containers: exited}})
		check := func(at time.Duration, pod, failure string) {
			if s.checked {
				facts = append(facts, recording.Fact{At: at, Check: &recording.Check{Pod: pod, Port: 80, Took: ms, Error: failure}})
			}
		}
		check(ms, old, "")
		check(deleted-500*ms, young, "")
		check(stopped-10*ms, old, "")
		check(stopped+10*ms, old, recording.Refused)
		check(stopped+290*ms, old, recording.Refused)
		check(stopped+310*ms, old, recording.Timeout)
	}
	if s.end != nil {
		facts = append(facts, recording.Fact{At: fakeLength + time.Second, End: s.end})
	}
	return append(facts, s.more...)
}

func (s *fakeRollout) requests() []recording.Request {
	random := rand.New(rand.NewPCG(1, 2))
	s.truth = make([]string, fakeLength/(5*ms))
	var names []string
	for i := range 2 * fakePods {
		names = append(names, fmt.Sprint([]string{"old-", "new-"}[i/fakePods], i%fakePods))
	}
	requests := make([]recording.Request, 0, fakeLength/(5*ms))
	for at := time.Duration(0); at < fakeLength; at += 5 * ms {
		r := recording.Request{Seq: uint64(len(requests)), Due: at, Start: at, End: at + 2*ms, Stage: recording.Answered, Status: 200}
		routed := make([]int, 0, 2*fakePods)
		for i := range fakePods {
			if at < deletedAt(i)+s.lag {
				routed = append(routed, i)
			}
			if at >= deletedAt(i) {
				routed = append(routed, fakePods+i)
			}
		}
		i := routed[random.IntN(len(routed))]
		s.truth[r.Seq] = names[i]
		switch stopped := deletedAt(i) + s.stopAfter; {
		case i < fakePods && at > stopped+300*ms:
			lose(&r)
		case i < fakePods && at > stopped:
			r.Stage, r.Status, r.Error = recording.Connecting, 0, recording.Refused
		default:
			s.fault(&r, s.truth[r.Seq], random.Float64())
		}
		if s.header.Load.Route == recording.Proxied && r.Stage == recording.Connecting {
			r.Stage = recording.Answered
			answer(&r, map[string]int{recording.Refused: 502, recording.Timeout: 504}[r.Error])
		}
		if s.route != nil {
			s.route(&r)
		}
		requests = append(requests, r)
	}
	return requests
}

func lose(r *recording.Request) {
	r.Stage, r.Status, r.Error, r.End = recording.Connecting, 0, recording.Timeout, r.Start+time.Second
}

func answer(r *recording.Request, status int) {
	r.Status, r.Error = status, fmt.Sprint("http-", status)
}

func (s *fakeRollout) analyze(t *testing.T) *report.Report {
	t.Helper()
	return analyze(t, s.header, s.facts(), s.requests())
}

type fataler interface {
	Helper()
	Fatal(...any)
}

func analyze(t fataler, header recording.Header, facts []recording.Fact, requests []recording.Request) *report.Report {
	t.Helper()
	var file bytes.Buffer
	writer := recording.NewWriter(&file, header)
	for _, request := range requests {
		writer.Request(request)
	}
	for _, fact := range facts {
		writer.Fact(fact)
	}
	if err := writer.Flush(); err != nil {
		t.Fatal(err)
	}
	rec, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	r, err := report.Analyze(rec)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func causesOf(r *report.Report) []string {
	var causes []string
	for _, finding := range r.Findings {
		causes = append(causes, finding.Cause)
	}
	return causes
}

func wantCauses(t *testing.T, r *report.Report, want ...string) {
	t.Helper()
	if got := causesOf(r); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("causes = %v, want %v\n%+v", got, want, r.Findings)
	}
}
