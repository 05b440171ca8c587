package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func storedRun(t *testing.T, name string) *report.Report {
	t.Helper()
	rec, err := recording.Open("../../../report/testdata/catalog/" + name + ".rec")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = rec.Close() }()
	r, err := report.Analyze(rec)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRepeatsAddUp(t *testing.T) {
	r := storedRun(t, "endpoint-race-broken")
	other := *r
	other.Workload = &report.Workload{Namespace: "rollprobe-abc123", Kind: r.Workload.Kind, Name: r.Workload.Name}
	suite := report.NewSuite(report.Case{Runs: []*report.Report{r, &other}}, report.Case{Name: "never \xff ran", Verdict: report.Inconclusive})
	target := targetsOf(suite)[Identity{Workload: "deployment/" + r.Workload.Name, Scenario: r.Name}]
	var sent, dropped, timed, explained int
	for _, p := range target.phases {
		sent += p.sent
		for _, count := range p.errors {
			dropped += count
		}
		for _, count := range p.latency {
			timed += int(count)
		}
	}
	for _, count := range target.causes {
		explained += count
	}
	if n := r.Requests; sent != 2*n.Sent || dropped != 2*n.Dropped || timed != 2*n.OK || explained != dropped || target.verdicts["fail"] != 2 {
		t.Errorf("%d sent, %d dropped, %d timed and %d explained, want twice %+v", sent, dropped, timed, explained, n)
	}

	var text strings.Builder
	if err := Write(suite, &text); err != nil {
		t.Fatal(err)
	}
	if problems, err := promlint.New(strings.NewReader(text.String())).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
	for part, want := range map[string]bool{
		`rollprobe_rollouts_total{namespace="",scenario="never ? ran",verdict="inconclusive",workload=""} 1`: true,
		r.Findings[0].Pods[0]: false, "rollprobe_target_up": false,
	} {
		if strings.Contains(text.String(), part) != want {
			t.Errorf("%q is there: %v, want %v", part, !want, want)
		}
	}
}

func TestRateIsNotHeldUntilACleanWindowHasPassed(t *testing.T) {
	var p pace
	var held []bool
	for second := range 50 {
		for i := range 20 {
			due := time.Duration(second)*time.Second + time.Duration(i)*50*time.Millisecond
			r := recording.Request{Due: due, Start: due, Unsent: second == 31 && i == 0}
			if second == 11 || second == 1 && i == 0 {
				r.Start += time.Second
			}
			p.add(r)
		}
		if second%10 == 9 {
			held = append(held, p.held())
		}
	}
	// One late request is allowed. Many late ones count when their window ends, and an unsent one counts at once.
	if !held[0] || !held[1] || held[2] || held[3] || held[4] {
		t.Errorf("held = %v at the end of each window", held)
	}
}

func TestPushKeepsThePasswordOutOfItsError(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hush" {
			t.Errorf("password = %q", password)
		}
		http.Error(w, strings.Repeat("no ", 1000), http.StatusForbidden)
	}))
	defer gateway.Close()
	err := Push(storedRun(t, "crash-broken").Alone(), strings.Replace(gateway.URL, "//", "//me:hush@", 1))
	if err == nil || !strings.Contains(err.Error(), "403") || strings.Contains(err.Error(), "hush") || len(err.Error()) > 400 {
		t.Errorf("got %v, want a short error with the status and no password", err)
	}
}
