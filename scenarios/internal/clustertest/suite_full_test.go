//go:build full

package clustertest

import (
	"os"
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
