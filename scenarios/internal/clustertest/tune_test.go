package clustertest

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/report"
)

// tune runs from outside. An agent's address is new for each trial, so none waits for NAT entries.
func (s fixture) tune(args ...string) *process {
	s.Helper()
	return start(s.T, slices.Concat([]string{lab, "laptop", binary, "tune", "-n", s.namespace, "--yes", "-o", "json",
		"--baseline-time", "1s", "--settle-time", "2s", "--response-timeout", "2s", "--rate", "150", "--confirm", "1"}, args)...)
}

func (p *process) tunes(verdict report.Verdict) (result *report.Tuning, patch string) {
	p.t.Helper()
	result = decode[report.Tuning](p.t, p.exits(verdict.ExitCode()))
	text, _ := json.Marshal(result.Patch)
	return result, string(text)
}

// unchanged returns a check that the workload's spec is as it is now, and that nothing of rollprobe's is left.
func (s fixture) unchanged(workload string) func() {
	before := s.field(workload, ".spec")
	return func() {
		s.Helper()
		if diff := cmp.Diff(before, s.field(workload, ".spec")); diff != "" {
			s.Errorf("the spec is not as it was:\n%s", diff)
		}
		s.wantNothingLeft()
	}
}

func TestTuneMendsTheFoundingCase(t *testing.T) {
	t.Parallel()
	s := deploy(t, "deploy/php", "{spec: {replicas: 4}}", "php-fpm")
	flags, check := []string{"deploy/php", "--script", "/app/index.php", "--rate", "150"}, s.unchanged("deploy/php")
	// Other tests share the nodes, so the routes' lag varies more than usual.
	result, patch := s.tune(append(flags, "--margin", "100%")...).tunes(report.Pass)
	if check(); result.Trials[0].Cause != "endpoint-race" || result.Margin == "" {
		t.Errorf("got %+v, want a race mended with a margin", result)
	}
	s.kubectl("patch", "deploy/php", "-p", patch)
	s.kubectl("rollout", "status", "deploy/php")
	s.runOutside(flags...).passes(4)
}
