package scenarios

import (
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

func TestPrepareAndRunEachRefuseAFullDisk(t *testing.T) {
	f := useFakeCluster(t, report.Pass)
	for _, key := range []string{"record", "json"} {
		all := readSuite(t, key+": /dev/full")
		_, err := new(Runner).Prepare(t.Context(), all[0])
		wantError(t, err, "no space left")
		_, err = new(Runner).Run(t.Context(), all)
		wantError(t, err, "no space left")
	}
	if len(f.options) > 0 {
		t.Error("the cluster was asked")
	}
}
