package advice

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

func TestEveryCauseHasAdvice(t *testing.T) {
	if got, want := slices.Sorted(maps.Keys(byCause)), slices.Sorted(slices.Values(cause.Names())); !slices.Equal(got, want) {
		t.Errorf("there is advice for %v, want %v", got, want)
	}
}

func TestCapacityPatchFollowsTheKind(t *testing.T) {
	const limits = `{"maxSurge":1,"maxUnavailable":0}`
	described := recording.Kind{Strategy: "update", Limits: "steps", Type: "Stepwise"}
	for _, c := range []struct {
		workload             recording.Workload
		strategy, text, spec string
	}{
		{recording.Workload{Kind: "Deployment"}, "Recreate", "Roll with", `{"strategy":{"rollingUpdate":` + limits + `,"type":"RollingUpdate"}}`},
		{recording.Workload{Kind: "DaemonSet"}, "", "Roll with", `{"updateStrategy":{"rollingUpdate":` + limits + `,"type":"RollingUpdate"}}`},
		{recording.Workload{Kind: "DeploymentConfig"}, "", "Roll with", `{"strategy":{"recreateParams":null,"rollingParams":` + limits + `,"type":"Rolling"}}`},
		{recording.Workload{Kind: "Rollout"}, "Canary", "Roll with", `{"strategy":{"canary":` + limits + `}}`},
		{recording.Workload{Kind: "Rollout"}, "BlueGreen", "Roll with", "null"},
		{recording.Workload{Kind: "StatefulSet"}, "", "A StatefulSet stops", `{"replicas":3}`},
		{recording.Workload{Kind: "Fleet"}, "", "Roll with", "null"},
		{recording.Workload{Kind: "Fleet", KindInfo: described}, "", "Roll with", `{"update":{"steps":` + limits + `,"type":"Stepwise"}}`},
		{recording.Workload{Kind: "Fleet", KindInfo: recording.Kind{NoSurge: true}}, "", "A Fleet stops", `{"replicas":3}`},
	} {
		run := &timeline.Run{Header: recording.Header{Workload: &c.workload}, After: recording.Status{Desired: 2, Strategy: c.strategy}}
		fixes, _ := For(&path.Path{Run: run}, []cause.Finding{{Cause: "overload"}})
		fix := fixes[0]
		if spec, _ := json.Marshal(fix.Patch["spec"]); string(spec) != c.spec || !strings.HasPrefix(fix.Text, c.text) {
			t.Errorf("%s with strategy %q: got %q and %s, want %q and %s", c.workload.Kind, c.strategy, fix.Text, spec, c.text, c.spec)
		}
	}
}

func TestOneReplicaIsARiskOnlyWithNoSurge(t *testing.T) {
	spec := recording.PodSpec{Containers: []recording.ContainerSpec{{Name: "app"}}}
	for _, noSurge := range []bool{false, true} {
		var causes []string
		Risks(recording.Kind{NoSurge: noSurge}, recording.Status{Desired: 1}, spec, func(name, _ string) { causes = append(causes, name) })
		if slices.Contains(causes, "no-endpoints") != noSurge {
			t.Errorf("with NoSurge %v, the risks are %v", noSurge, causes)
		}
	}
}

func TestCapacityAdviceNamesItsPriceAndNothingThatIsSo(t *testing.T) {
	for want, c := range map[string]struct {
		status recording.Status
		spec   recording.PodSpec
	}{
		"volume data at once":      {recording.Status{Desired: 1, Strategy: "Recreate"}, recording.PodSpec{Claims: []string{"data"}}},
		"two versions":             {recording.Status{Desired: 1, Strategy: "Recreate"}, recording.PodSpec{}},
		"cannot share host port 8": {recording.Status{Desired: 1, MaxUnavailable: "1"}, recording.PodSpec{HostPort: 8}},
		"already lets no pod":      {recording.Status{Desired: 3, MaxUnavailable: "25%", MaxSurge: "25%"}, recording.PodSpec{}},
		"Roll with":                {recording.Status{Desired: 4, MaxUnavailable: "25%", MaxSurge: "25%"}, recording.PodSpec{}},
	} {
		run := &timeline.Run{Header: recording.Header{Workload: &recording.Workload{Kind: "Deployment"}}, After: c.status, Pods: []*timeline.Pod{{Spec: c.spec}}}
		fixes, patch := For(&path.Path{Run: run}, []cause.Finding{{Cause: "no-endpoints"}})
		if !strings.Contains(fixes[0].Text, want) || (patch == nil) != strings.HasPrefix(want, "already") {
			t.Errorf("got %q and the patch %v, want %q", fixes[0].Text, patch, want)
		}
	}
}
