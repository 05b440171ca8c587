package tuning

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func deployment(t *testing.T, container string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`{apiVersion: apps/v1, kind: Deployment, spec: {strategy: {type: RollingUpdate},
  template: {spec: {terminationGracePeriodSeconds: 30, containers: [{name: other}, {name: app, `+container+`}]}}}}`), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestSleepKeepsAHooksWork(t *testing.T) {
	for _, c := range []struct {
		hook   string
		native bool
		want   string
	}{
		{"null", true, `{"sleep":{"seconds":4}}`},
		{"null", false, `{"exec":{"command":["sleep","4"]}}`},
		{`{exec: {command: [/bin/sleep, "1"]}}`, true, `{"sleep":{"seconds":4}}`},
		{`{exec: {command: [sh, -c, "sleep 1"]}}`, true, `{"sleep":{"seconds":4}}`},
		{`{exec: {command: [bash, -ec, "sleep 1 && quit $1", x, now]}}`, true, `{"exec":{"command":["bash","-ec","sleep 4; quit $1","x","now"]}}`},
		{`{exec: {command: [nginx, -s, "quit; now"]}}`, true, `{"exec":{"command":["sh","-c","sleep 4; exec \"$@\"","preStop","nginx","-s","quit; now"]}}`},
		{`{httpGet: {port: 80}}`, true, ""},
	} {
		original := deployment(t, "lifecycle: {preStop: "+c.hook+"}")
		if c.hook == "null" {
			original = deployment(t, "image: x")
		}
		got := ""
		if tuned, err := (Settings{Sleeps: map[string]int{"app": 4}}).apply(original, c.native); err == nil {
			got = readFields(tuned.Object)[podSpec+"containers|app|lifecycle|preStop"]
		}
		if got != c.want {
			t.Errorf("hook %s becomes %s, want %s", c.hook, got, c.want)
		}
	}
}

func TestPatchHoldsOnlyWhatChangesAndFieldsGoBack(t *testing.T) {
	original := deployment(t, "image: x")
	tuned, err := Settings{
		Sleeps:  map[string]int{"app": 28},
		Patches: []map[string]any{{"spec": map[string]any{"strategy": map[string]any{"type": "RollingUpdate", "rollingUpdate": map[string]any{"maxUnavailable": 0}}}}},
	}.apply(original, true)
	if err != nil {
		t.Fatal(err)
	}
	patch, err := difference(original, tuned)
	got, _ := json.Marshal(patch)
	const want = `{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":0}},"template":{"spec":{` +
		`"containers":[{"lifecycle":{"preStop":{"sleep":{"seconds":28}}},"name":"app"}],"terminationGracePeriodSeconds":33}}}}`
	if err != nil || string(got) != want {
		t.Errorf("patch = %s (%v), want %s", got, err, want)
	}

	if err := setField(tuned.Object, restarted, `"now"`); err != nil {
		t.Fatal(err)
	}
	for path, value := range readFields(original.Object) {
		if err := setField(tuned.Object, path, value); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(original.Object, tuned.Object); diff != "" {
		t.Errorf("after putting the fields back:\n%s", diff)
	}
}
