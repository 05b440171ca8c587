package scenarios

import (
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

// The files in testdata/version1 are as users stored them. They must keep opening, unchanged.

func TestScenarioOfVersion1(t *testing.T) {
	all, err := Read("testdata/version1/scenario.yaml")
	if err != nil || len(all) != 2 {
		t.Fatalf("got %d scenarios and %v, want 2", len(all), err)
	}
	s := all[1]
	if err := s.Check(); err != nil {
		t.Fatal(err)
	}
	if s.Name != "checkout (connections=reuse)" || s.Namespace != "shop" || s.Service != "web:80" || s.Path != "/health" || s.Rate != 200 ||
		s.Headers[0] != "Accept: application/json" || s.ResponseTimeout != 2*time.Second || s.Budget.MaxDroppedIn["replace"] != 3 ||
		s.Agent.Image != "mirror.example/busybox:1" || s.Repeat != 3 || s.Connections != "reuse" {
		t.Errorf("got %+v", s)
	}

	s.SetImage = []string{"web=shop:2"}
	if err := s.Check(); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("repeating a change gives %v, want a refusal", err)
	}
}

func TestResultsOfVersion1(t *testing.T) {
	runs, err := ReadResults("testdata/version1")
	if err != nil || len(runs) != 3 {
		t.Fatalf("got %d runs and %v, want 3", len(runs), err)
	}
	if lone := runs[0]; lone.Verdict != report.Fail || lone.Findings[0].Cause != "keepalive-cut" || len(lone.Drops) != lone.Requests.Dropped {
		t.Errorf("run.json gives %s with %+v", lone.Verdict, lone.Findings)
	}
	if last := runs[2]; last.Verdict != report.Pass || last.Load.Rate != 100 || last.Rollout.ReplacedPods != 3 || last.Settings["preStop"] != "sleep 3s" {
		t.Errorf("suite.json gives %s with %+v and %v", last.Verdict, last.Rollout, last.Settings)
	}
}
