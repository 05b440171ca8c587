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
