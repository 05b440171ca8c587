package report_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// behindAProxy is a clean rollout, with nothing to show that the load reached it.
func behindAProxy() *fakeRollout {
	s := newFakeRollout().withSleep(3 * time.Second)
	s.header.Load.Route = recording.Proxied
	return s
}

func (s *fakeRollout) withCounters(rest, load float64) {
	s.more = append(s.more, recording.Fact{Counters: &recording.Counters{
		Pods: 4, Read: 4, Rest: []float64{rest, rest}, Load: []float64{load, load}, Answers: 200,
	}})
}

// during changes the good answers of a share of the requests, from 8 s to 12 s.
func during(share float64, change func(*recording.Request)) func(*recording.Request, string, float64) {
	return func(r *recording.Request, _ string, chance float64) {
		if r.Due > 8*time.Second && r.Due < 12*time.Second && chance < share {
			change(r)
		}
	}
}

func TestReach(t *testing.T) {
	t.Parallel()
	fallback := func(r *recording.Request) { r.BytesIn, r.Detail = 900, recording.OtherHeaders }
	named := func(r *recording.Request, pod string, _ float64) { r.Pod = pod }
	redirected := func(s *fakeRollout, to string) {
		s.fault = func(r *recording.Request, _ string, _ float64) { r.Status = 308 }
		s.more = append(s.more, recording.Fact{Sender: &recording.Sender{Redirect: to}})
	}
	for _, c := range []struct {
		name         string
		change       func(*fakeRollout)
		state, words string
	}{
		{"no evidence", func(*fakeRollout) {}, "assumed", "--pod-header"},
		{"the pods' own Service", func(s *fakeRollout) { s.header.Load.Route = recording.Direct }, "shown", "endpoints are its pods"},
		{"a pod header", func(s *fakeRollout) { s.fault = named }, "shown", "pod header"},
		{"a header that names others' pods", func(s *fakeRollout) { s.fault = func(r *recording.Request, _ string, _ float64) { r.Pod = "other" } }, "assumed", ""},
		{"counters that rise", func(s *fakeRollout) { s.withCounters(20, 700) }, "shown", "700 TCP segments"},
		{"counters of busy pods", func(s *fakeRollout) { s.withCounters(9000, 9500) }, "assumed", "settles nothing"},
		{"a redirect to HTTPS", func(s *fakeRollout) { redirected(s, "https://shop/") }, "assumed", "pass --url https://shop/"},
		{"a redirect to a path", func(s *fakeRollout) { redirected(s, "http://shop/login") }, "assumed", "pass --path /login"},
		{"a redirect with shell syntax", func(s *fakeRollout) { redirected(s, "https://shop/$(id)") }, "assumed", "pass --url 'https://shop/$(id)'"},
		{"a redirect to a query", func(s *fakeRollout) { redirected(s, "http://shop/in?a=1&b=2") }, "assumed", "pass --path '/in?a=1&b=2'"},
		{"the application's own redirect", func(s *fakeRollout) { redirected(s, "https://shop/"); s.withCounters(20, 700) }, "shown", ""},
		{"a fallback page", func(s *fakeRollout) { s.withCounters(20, 700); s.fault = during(0.1, fallback) }, "refuted", "--expect-body"},
		{"a fallback page for stale routes afterwards too", func(s *fakeRollout) {
			s.fault = func(r *recording.Request, pod string, chance float64) {
				if during(0.3, fallback)(r, pod, chance); r.Due > 12*time.Second && chance < 0.01 {
					fallback(r)
				}
			}
		}, "refuted", "other headers"},
		{"a rare answer of the new version", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault = func(r *recording.Request, pod string, chance float64) {
				if strings.HasPrefix(pod, "new") && chance < 0.03 {
					fallback(r)
				}
			}
		}, "shown", ""},
		{"a fallback page that --expect-body allows", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault, s.header.Load.ExpectsBody = during(0.1, fallback), true
		}, "shown", ""},
		{"a fallback page with no pod header", func(s *fakeRollout) {
			s.fault = func(r *recording.Request, pod string, chance float64) {
				named(r, pod, chance)
				during(0.01, func(r *recording.Request) { r.Pod = "" })(r, pod, chance)
			}
		}, "refuted", "no pod header"},
		{"answers of another size", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault = during(0.1, func(r *recording.Request) { r.BytesIn = 900 })
		}, "assumed", "another size"},
		{"a header that draining pods add", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault = during(0.3, func(r *recording.Request) { r.Detail = recording.OtherHeaders })
		}, "shown", ""},
		{"a new version with other answers", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault = func(r *recording.Request, pod string, _ float64) {
				if strings.HasPrefix(pod, "new") {
					fallback(r)
				}
			}
		}, "shown", ""},
		{"answers of every size", func(s *fakeRollout) {
			s.withCounters(20, 700)
			s.fault = func(r *recording.Request, _ string, chance float64) { r.BytesIn = uint64(100 / (chance + 1e-6)) }
		}, "shown", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := behindAProxy()
			c.change(s)
			r := s.analyze(t)
			if r.Reach.State != c.state || !strings.Contains(r.Reach.Evidence, c.words) {
				t.Fatalf("reach = %+v, want %s with %q", r.Reach, c.state, c.words)
			}
			if refuted := c.state == "refuted"; (r.Verdict == report.Pass) == refuted || (r.Reason == "load-missed-pods") != refuted {
				t.Errorf("verdict = %s for %q", r.Verdict, r.Reason)
			}
			s.header.Budget.RequireReach = true
			if r := s.analyze(t); (r.Verdict == report.Pass) != (c.state == "shown") {
				t.Errorf("verdict = %s with --require-reach", r.Verdict)
			}
		})
	}
}

func TestGoodAnswersFromAnEmptyService(t *testing.T) {
	t.Parallel()
	// The one old pod is unrouted at 6 s, and the new one is ready at 14 s.
	recreated := func(exited time.Duration, more ...recording.Fact) *report.Report {
		s, running := behindAProxy(), []recording.ContainerState{{Name: "app", Running: true}}
		return analyze(t, s.header, append(more,
			recording.Fact{Initial: true, Pod: &recording.Pod{UID: "old", Name: "old", Ready: true, Spec: &s.spec, Containers: running}},
			recording.Fact{Initial: true, Endpoint: &recording.Endpoint{Pod: "old", Ready: true}},
			recording.Fact{At: fakeTrigger, Trigger: &recording.Trigger{}},
			recording.Fact{At: 6 * time.Second, Pod: &recording.Pod{UID: "old", Name: "old", Deleting: true, Containers: running}},
			recording.Fact{At: 6 * time.Second, Endpoint: &recording.Endpoint{Pod: "old"}},
			recording.Fact{At: exited, Pod: &recording.Pod{UID: "old", Name: "old", Deleting: true, Gone: true}},
			recording.Fact{At: 8 * time.Second, Pod: &recording.Pod{UID: "new", Name: "new", Spec: &s.spec}},
			recording.Fact{At: 14 * time.Second, Endpoint: &recording.Endpoint{Pod: "new", Ready: true}},
			recording.Fact{At: fakeLength, End: &recording.End{}}), s.requests())
	}
	if r := recreated(7 * time.Second); r.Reason != "load-missed-pods" || !strings.Contains(r.Summary, "service/shop was empty") {
		t.Errorf("with no pod: %s", r.Summary)
	}
	if r := recreated(15 * time.Second); r.Verdict != report.Pass {
		t.Errorf("with the old pod still draining: %s", r.Summary)
	}
	if r := recreated(7*time.Second, recording.Fact{At: 14 * time.Second, Gap: &recording.Gap{From: 6500 * ms, Resource: "pods"}}); r.Verdict != report.Pass {
		t.Errorf("with the watch blind: %s", r.Summary)
	}
}

func TestDoubtsStandInThePassesFirstLines(t *testing.T) {
	t.Parallel()
	s := behindAProxy()
	s.header.Load.Limits = []string{"It has affinity."}
	s.more = []recording.Fact{{Initial: true, Endpoint: &recording.Endpoint{Pod: "stranger", Ready: true}}}
	var text strings.Builder
	_ = s.analyze(t).WriteText(&text, false)
	top, rest, _ := strings.Cut(text.String(), "\n\n")
	for _, doubt := range []string{"assumed, not shown", "It has affinity.", "1 ready endpoint of other workloads"} {
		if !strings.Contains(strings.Join(strings.Fields(top), " "), doubt) || strings.Contains(rest, doubt) {
			t.Errorf("%q is not once, at the top of:\n%s", doubt, &text)
		}
	}
}

func TestNoRealRunThatReachedItsPodsIsRefuted(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*/*.rec")
	for _, path := range paths {
		if r := catalogReport(t, path); r.Reach.State == "refuted" || strings.Contains(r.Reach.Evidence, "unlike") {
			t.Errorf("%s: %+v", path, r.Reach)
		}
	}
	if len(paths) == 0 {
		t.Error("there is no recording")
	}
}

func TestDropsAfterADeletionAreNotTheRollouts(t *testing.T) {
	t.Parallel()
	s := newFakeRollout().withSleep(3 * time.Second)
	s.end = &recording.End{Abort: recording.TargetDeleted, Message: "service/shop was deleted"}
	s.more = []recording.Fact{{At: 10 * time.Second, Deleted: &recording.Deleted{Object: "service/shop"}}}
	s.fault = func(r *recording.Request, _ string, _ float64) {
		if r.Due > 10*time.Second {
			lose(r)
		}
	}
	r := s.analyze(t)
	if wantCauses(t, r, "unexplained"); !strings.Contains(r.Findings[0].Evidence, "service/shop was deleted") || r.Findings[0].Patch != nil {
		t.Errorf("finding = %+v", r.Findings[0])
	}
}

func TestAPatchNamesOnlyTheTemplatesContainers(t *testing.T) {
	t.Parallel()
	for own, want := range map[string]string{"app": `"name":"app"`, "other": "null"} {
		s := newFakeRollout()
		s.spec.Containers = append(s.spec.Containers, recording.ContainerSpec{Name: "mesh"})
		s.more = []recording.Fact{{At: fakeLength, Status: &recording.Status{Template: 2, Desired: 4, Updated: 4, Complete: true, Containers: []string{own}}}}
		finding := s.analyze(t).Findings[0]
		patch, _ := json.Marshal(finding.Patch)
		if !strings.Contains(string(patch), want) || strings.Contains(string(patch), "mesh") || finding.Sleeps["mesh"] > 0 || !strings.Contains(finding.Fix, "mesh") {
			t.Errorf("with %s in the template: patch %s and fix %q", own, patch, finding.Fix)
		}
	}
}
