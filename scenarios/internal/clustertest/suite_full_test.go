//go:build full

package clustertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

func TestInterruptedSuiteLeavesNoNamespace(t *testing.T) {
	t.Parallel()
	p := start(t, lab, "laptop", binary, "suite", goodAndBad(t), "--yes", "-o", "json")
	p.await("replace")
	p.signal(os.Interrupt)
	suite := decode[report.Suite](t, p.exits(3))
	if len(suite.Cases) != 2 || suite.Cases[0].Verdict != report.Inconclusive || len(suite.Cases[1].Runs) != 0 {
		t.Errorf("scenarios = %+v, want both inconclusive and the second not run", suite.Cases)
	}
	wantNamespacesGone(t, p, 1)
}

func TestBaselineCatchesARemovedHook(t *testing.T) {
	t.Parallel()
	s := goServer(t, `{spec: {template: {spec: {containers: [{name: web, args: [-on-signal=exit]}]}}}}`)
	stored := filepath.Join(t.TempDir(), "baseline.json")
	flags := []string{"deploy/web", "--rate", "300", "--connections", "new"}
	if suite := decode[report.Suite](t, s.run(append(flags, "--repeat", "2", "--json", stored)...).exits(0)); len(suite.Cases[0].Runs) != 2 {
		t.Fatalf("it made %d runs, want 2", len(suite.Cases[0].Runs))
	}
	// This rollout still stops pods that have the hook.
	flags = append(flags, "--baseline", stored)
	wantText(t, s.run(append(flags, "--patch", abrupt)...).exits(0), "No regression")
	wantText(t, decode[report.Suite](t, s.run(flags...).exits(1)).Cases[0].Summary, "Regression", "endpoint-race")
}
