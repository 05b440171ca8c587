package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestProxyErrorsThatOutlastTheRun(t *testing.T) {
	t.Parallel()
	quick := func(r *recording.Request) { answer(r, 502) }
	slow := func(r *recording.Request) {
		answer(r, 504)
		r.End += time.Second
	}
	const front, askAPod = "service/front:80", "straight to a new pod"
	for name, c := range map[string]struct {
		headless bool
		via      string
		sleep    time.Duration
		// fail is applied to this share of the new pods' requests.
		fail          func(*recording.Request)
		share         float64
		cause, advice string
	}{
		"all, from the first stop":           {false, front, 0, quick, 1, "bad-revision", askAPod},
		"all, slowly":                        {false, front, 0, slow, 1, "bad-revision", askAPod},
		"half, too quickly for a dead pod":   {false, front, 0, quick, 0.5, "bad-revision", askAPod},
		"half, before any pod stopped":       {false, front, 3 * time.Second, slow, 0.5, "bad-revision", "Roll back"},
		"headless":                           {true, front, 0, quick, 1, "stale-route", "Restart the proxy"},
		"headless, before any pod stopped":   {true, front, 3 * time.Second, quick, 1, "bad-revision", "Roll back"},
		"headless, by an ingress controller": {true, "ingress/shop", 0, quick, 1, "bad-revision", askAPod},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFakeRollout()
			if c.sleep > 0 {
				s.withSleep(c.sleep)
			}
			s.header.Load.Route, s.header.Load.Via, s.header.Workload.Headless = recording.Proxied, c.via, c.headless
			s.fault = func(r *recording.Request, pod string, chance float64) {
				if strings.HasPrefix(pod, "new") && chance < c.share {
					c.fail(r)
				}
			}
			r := s.analyze(t)
			if f := r.Findings[0]; f.Cause != c.cause || !strings.Contains(f.Fix, c.advice) || strings.Contains(r.Summary, "None is tied") {
				t.Errorf("%s\n%+v, want %s with %q", r.Summary, f, c.cause, c.advice)
			}
			for _, f := range r.Findings {
				if f.Outlast > 3 {
					t.Errorf("%+v asks for a sleep that would mend nothing", f)
				}
			}
		})
	}
}

func TestRoutesThatOutlastTheRun(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.header.Load.Route, s.lag = recording.Proxied, 14*time.Second
	r := s.analyze(t)
	if f := r.Findings[0]; f.Cause != "endpoint-race" || f.Outlast < 10 || !strings.Contains(f.Evidence, "--settle-time") {
		t.Errorf("%+v, want a race that may be longer than was seen", f)
	}
}
