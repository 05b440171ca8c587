package report_test

import (
	"bytes"
	"flag"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func TestMain(m *testing.M) {
	// The seed is fixed, unless -rapid.seed on the command line overrides it.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// Few times and few names, so that facts collide and refer to each other, sensibly or not.
var (
	anyTime  = rapid.Map(rapid.IntRange(0, 24), func(n int) time.Duration { return time.Duration(n) * 250 * ms })
	anyName  = rapid.SampledFrom([]string{"a", "b", "c", ""})
	anyPort  = rapid.SampledFrom([]int{80, 81, 0})
	anyError = rapid.SampledFrom([]string{"", "", "refused", "timeout", "reset", "eof", "truncated", "dns", "http-502", "http-503", "http-500"})
)

func maybe[T any](t *rapid.T, value T) *T {
	if rapid.Bool().Draw(t, "present") {
		return &value
	}
	return nil
}

func drawPod(t *rapid.T) *recording.Pod {
	name, yes := anyName.Draw(t, "pod"), func() bool { return rapid.Bool().Draw(t, "flag") }
	seldom := func() bool { return rapid.IntRange(0, 3).Draw(t, "rare flag") == 3 }
	pod := &recording.Pod{UID: name, Name: name, IPs: []string{anyName.Draw(t, "address")}, Ready: yes(), Deleting: yes(), Gone: seldom()}
	spec := recording.PodSpec{Grace: anyTime.Draw(t, "grace"), Port: anyPort.Draw(t, "port")}
	for _, container := range rapid.SliceOfN(anyName, 0, 2).Draw(t, "containers") {
		spec.Containers = append(spec.Containers, recording.ContainerSpec{
			Name: container, Ports: rapid.SliceOfN(anyPort, 0, 1).Draw(t, "ports"), Sidecar: seldom(),
			PreStop:   maybe(t, recording.Hook{Kind: "exec", Sleep: anyTime.Draw(t, "sleep"), DoesMore: yes()}),
			Readiness: maybe(t, recording.Probe{Kind: "tcp", Port: 80}), Liveness: maybe(t, recording.Probe{Period: time.Second, Failures: 3}),
		})
		pod.Containers = append(pod.Containers, recording.ContainerState{
			Name: container, Running: yes(), Restarts: rapid.IntRange(0, 1).Draw(t, "restarts"), Exit: maybe(t, recording.Exit{Code: 137}),
		})
	}
	pod.Spec = maybe(t, spec)
	return pod
}

var anyFact = rapid.Custom(func(t *rapid.T) recording.Fact {
	fact, yes := recording.Fact{At: anyTime.Draw(t, "at")}, rapid.Bool().Draw(t, "flag")
	fact.Initial = fact.At == 0
	switch name := anyName.Draw(t, "name"); rapid.IntRange(0, 12).Draw(t, "kind") {
	case 0:
		fact.Trigger = &recording.Trigger{}
	case 1:
		fact.Status = &recording.Status{Template: len(name), Complete: yes, Step: name, Updated: rapid.IntRange(0, 2).Draw(t, "updated")}
	case 2, 3, 4:
		fact.Endpoint = &recording.Endpoint{Pod: name, Ready: yes}
	case 5, 6:
		fact.Check = &recording.Check{Pod: name, Port: anyPort.Draw(t, "port"), Asked: yes, Error: anyError.Draw(t, "error")}
	case 7:
		fact.Event = &recording.Event{Pod: name, Message: "Liveness", Reason: rapid.SampledFrom([]string{"Killing", "Unhealthy", "FailedPreStopHook"}).Draw(t, "reason")}
	case 8:
		fact.Gap = &recording.Gap{From: anyTime.Draw(t, "from")}
	case 9:
		fact.End = &recording.End{Stall: name}
	default:
		fact.Pod = drawPod(t)
	}
	return fact
})

var anyRequest = rapid.Custom(func(t *rapid.T) recording.Request {
	r := recording.Request{
		Due: anyTime.Draw(t, "due"), Error: anyError.Draw(t, "error"), Stage: recording.Stage(rapid.IntRange(0, 3).Draw(t, "stage")),
		Lane: recording.Lane(rapid.IntRange(0, 1).Draw(t, "lane")), Reused: rapid.Bool().Draw(t, "reused"),
		Status: rapid.SampledFrom([]int{0, 500, 502, 503, 504}).Draw(t, "status"),
		Pod:    rapid.SampledFrom([]string{"", "", "", "a", "z"}).Draw(t, "pod"),
	}
	r.Start = r.Due
	r.End = r.Start + rapid.SampledFrom([]time.Duration{0, 50 * ms, 2 * time.Second}).Draw(t, "took")
	r.Unsent = r.Error == "dns" && r.Reused
	return r
})

func drawRecording(t *rapid.T) (recording.Header, []recording.Fact, []recording.Request) {
	s := newFakeRollout()
	s.header.Load.Route = rapid.SampledFrom([]recording.Route{recording.Direct, recording.Proxied, recording.UnknownRoute}).Draw(t, "route")
	s.header.Workload.Service = anyName.Draw(t, "service")
	if rapid.IntRange(0, 9).Draw(t, "load alone") == 9 {
		s.header.Workload = nil
	}
	requests := rapid.SliceOfN(anyRequest, 10, 60).Draw(t, "requests")
	for i := range requests {
		requests[i].Seq = uint64(i)
	}
	return s.header, rapid.SliceOfN(anyFact, 15, 60).Draw(t, "facts"), requests
}

func sum[T any](items []T, count func(T) int) (total int) {
	for _, item := range items {
		total += count(item)
	}
	return total
}

func sumValues(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func TestTotalsAddUpForAnyRecording(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		header, facts, requests := drawRecording(t)
		r := analyze(t, header, facts, requests)
		dropped := len(slices.DeleteFunc(slices.Clone(requests), func(r recording.Request) bool { return !r.Dropped() }))
		for name, got := range map[string]int{
			"requests": r.Requests.Dropped, "sent less ok": r.Requests.Sent - r.Requests.OK, "drops": len(r.Drops) + r.DropsOmitted,
			"errors": sumValues(r.Errors), "pod phases": sumValues(r.PodPhases),
			"phases":          sum(r.Phases, func(p report.Phase) int { return p.Dropped }),
			"phases by error": sum(r.Phases, func(p report.Phase) int { return sumValues(p.Errors) }),
			"lanes":           sum(r.Lanes, func(g report.Group) int { return g.Dropped }),
			"findings":        sum(r.Findings, func(f report.Finding) int { return f.Dropped }),
			"bursts":          sum(r.Bursts, func(b report.Burst) int { return b.Dropped }),
		} {
			if got != dropped {
				t.Errorf("%s count %d drops, want %d", name, got, dropped)
			}
		}
		if sent := sum(r.Phases, func(p report.Phase) int { return p.Sent }); sent != r.Requests.Sent || sent+r.Requests.Unsent != len(requests) {
			t.Errorf("phases sent %d, totals %+v, of %d requests", sent, r.Requests, len(requests))
		}
		if !slices.IsSortedFunc(r.Findings, func(a, b report.Finding) int { return b.Dropped - a.Dropped }) {
			t.Errorf("findings are not largest first: %v", r.Findings)
		}
		if r.Verdict == report.Pass && dropped > 0 {
			t.Errorf("it passes with %d drops", dropped)
		}
		if err := r.WriteText(io.Discard, false); err != nil {
			t.Error(err)
		}
	})
}

func TestOrderOfWritingChangesNothing(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		header, facts, requests := drawRecording(t)
		var first, second bytes.Buffer
		_ = analyze(t, header, facts, requests).WriteJSON(&first)
		_ = analyze(t, header, rapid.Permutation(facts).Draw(t, "facts"), rapid.Permutation(requests).Draw(t, "requests")).WriteJSON(&second)
		if diff := cmp.Diff(first.String(), second.String()); diff != "" || first.Len() == 0 {
			t.Errorf("the reports differ:\n%s", diff)
		}
	})
}
