package report_test

import (
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

func TestTuningPatchNamesTheAPIVersion(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, given, want, title string }{
		{"Deployment", "", "apps/v1", "kubectl patch"},
		{"Rollout", "", "argoproj.io/v1alpha1", "merge into the manifest"},
		{"Fleet", "example.com/v2", "example.com/v2", "merge into the manifest"},
	} {
		tuning := &report.Tuning{
			Verdict: report.Pass, Workload: &report.Workload{Kind: c.kind, Name: "web"}, APIVersion: c.given,
			Patch: map[string]any{"spec": map[string]any{"replicas": 2}},
		}
		wantParts(t, outputOf(t, textWriter(tuning.WriteText, false)), "\napiVersion: "+c.want+"\n", c.title)
	}
}
