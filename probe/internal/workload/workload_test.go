package workload

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func parseObject(t *testing.T, fields string) *unstructured.Unstructured {
	return parse[unstructured.Unstructured](t, "{apiVersion: v1, kind: Any, metadata: {generation: 2}, "+fields+"}")
}

// Recordings from before kinds described themselves must get the same advice.
func TestKindsAgreeWithEarlyRecordings(t *testing.T) {
	for _, kind := range []*Kind{&deployment, &statefulSet, &daemonSet, &deploymentConfig, &argoRollout} {
		if early := (&recording.Workload{Kind: kind.Name}).DescribeKind(); early != kind.Info() {
			t.Errorf("%s is %+v, and in early recordings %+v", kind.Name, kind.Info(), early)
		}
	}
}

func TestParseTakesKubectlsSpellings(t *testing.T) {
	for reference, want := range map[string]*Kind{
		"deploy/a": &deployment, "Deployment/a": &deployment, "deployments.apps/a": &deployment, "deployments.v1.apps/a": &deployment,
		"sts/a": &statefulSet, "ds/a": &daemonSet, "dc/a": &deploymentConfig, "rollouts.argoproj.io/a": &argoRollout, "ro/a": &argoRollout,
		"a": nil, "deploy/": nil, "pod/a": nil, "rollouts.kruise.io/a": nil, "deploy/a/b": nil,
	} {
		if got, _, err := Parse(reference); got != want || (err == nil) != (want != nil) {
			t.Errorf("Parse(%q) = %v, %v", reference, got, err)
		}
	}
}

func TestOwnsGoesByTheOwner(t *testing.T) {
	w := &Workload{Kind: &deployment, Name: "web"}
	for metadata, want := range map[string]bool{
		"ownerReferences: [{controller: true, kind: ReplicaSet, name: web-5d6}]":                                           true,
		"ownerReferences: [{controller: true, kind: ReplicaSet, name: web-canary-5d6}]":                                    false,
		"ownerReferences: [{controller: true, kind: Job, name: web-1}]":                                                    false,
		"ownerReferences: [{controller: true, kind: ReplicaSet, name: web-5d6}], labels: {openshift.io/build.name: web-1}": false,
		"name: bare": false,
	} {
		if got := w.Owns(parse[core.Pod](t, "metadata: {"+metadata+"}")); got != want {
			t.Errorf("Owns(%s) = %v", metadata, got)
		}
	}
}

func TestState(t *testing.T) {
	const full = "replicas: 2, updatedReplicas: 2, availableReplicas: 2"
	for name, c := range map[string]struct {
		kind     *Kind
		fields   string
		complete bool
		problem  string
	}{
		"complete":              {&deployment, "spec: {replicas: 2}, status: {observedGeneration: 2, " + full + "}", true, ""},
		"about an earlier spec": {&deployment, "spec: {replicas: 2}, status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}], " + full + "}", false, ""},
		"an old pod left":       {&deployment, "spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 3}", false, ""},
		"refused by a policy":   {&deployment, `status: {observedGeneration: 2, conditions: [{type: ReplicaFailure, status: "True", message: denied}]}`, false, recording.CreateFailed},
		"Argo, healthy":         {&argoRollout, `spec: {replicas: 2}, status: {observedGeneration: "2", phase: Healthy, ` + full + "}", true, ""},
		"Argo, aborted":         {&argoRollout, `spec: {replicas: 2}, status: {observedGeneration: "2", phase: Degraded, abort: true, ` + full + "}", false, recording.Aborted},
		"OpenShift, cancelled":  {&deploymentConfig, "spec: {replicas: 2}, status: {observedGeneration: 2, conditions: [{type: Progressing, reason: RolloutCancelled}], " + full + "}", false, recording.Aborted},
	} {
		if got := c.kind.State(parseObject(t, c.fields)); got.Complete != c.complete || got.Problem != c.problem {
			t.Errorf("%s: complete = %v and problem = %q, want %v and %q", name, got.Complete, got.Problem, c.complete, c.problem)
		}
	}
}

func TestHooksAreReadWithoutKeepingTheirText(t *testing.T) {
	for hook, want := range map[string]recording.Hook{
		`sleep: {seconds: 5}`:                                                                    {Kind: "sleep", Sleep: 5 * time.Second},
		`exec: {command: [/bin/sleep, "15"]}`:                                                    {Kind: "exec", Sleep: 15 * time.Second},
		`exec: {command: [/bin/bash, -ec, "sleep 2.5s\n"]}`:                                      {Kind: "exec", Sleep: 2500 * time.Millisecond},
		`exec: {command: [sh, -c, "sleep 5 && quit --token hush"]}`:                              {Kind: "exec", Sleep: 5 * time.Second, DoesMore: true},
		`exec: {command: [sh, -c, "quit --token hush; sleep 5"]}`:                                {Kind: "exec", DoesMore: true},
		`exec: {command: [sh, -c, "sleep 5m"]}`:                                                  {Kind: "exec", DoesMore: true},
		`exec: {command: [/usr/sbin/nginx, -c, hush.conf, -s, quit]}`:                            {Kind: "exec", DoesMore: true, OnlyStops: true},
		`exec: {command: [sh, -c, "sleep 3; kill -WINCH 1; while kill -0 1; do sleep 1; done"]}`: {Kind: "exec", Sleep: 3 * time.Second, DoesMore: true, OnlyStops: true},
		`exec: {command: [sh, -c, "kill $(pidof app) && leave hush"]}`:                           {Kind: "exec", DoesMore: true},
		`httpGet: {path: "/quit?token=hush", port: 80}`:                                          {Kind: "http", DoesMore: true},
	} {
		spec := parse[core.PodSpec](t, `containers: [{name: a, command: [serve, hush], env: [{name: A, value: hush}],
  ports: [{name: web, containerPort: 81}], lifecycle: {preStop: {`+hook+`}}}]`)
		got := DescribePod(spec, intstr.FromString("web"))
		text, _ := json.Marshal(got)
		if diff := cmp.Diff(&want, got.Containers[0].PreStop); diff != "" || got.Port != 81 || strings.Contains(string(text), "hush") {
			t.Errorf("%s gives %s\n%s", hook, text, diff)
		}
	}
}

func TestOnlyTheNamesOfStopSettingsAreKeptOfTheEnvironment(t *testing.T) {
	spec := parse[core.PodSpec](t, `containers: [{name: a, env: [{name: TOKEN, value: hush}, {name: GUNICORN_CMD_ARGS, value: hush}]}]`)
	if diff := cmp.Diff([]string{"GUNICORN_CMD_ARGS"}, DescribePod(spec, intstr.FromInt(80)).Containers[0].Variables); diff != "" {
		t.Error(diff)
	}
}

func TestDeploymentConfigIsInstantiatedOnlyWithoutAConfigTrigger(t *testing.T) {
	var calls []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls = append(calls, r.URL.Path+" "+string(body))
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
	defer server.Close()
	client := &cluster.Client{Namespace: "shop", Dynamic: dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL})}
	for _, kind := range []string{"ConfigChange", "ImageChange"} {
		w := &Workload{Kind: &deploymentConfig, Name: "web", Client: client, Object: parseObject(t, "spec: {triggers: [{type: "+kind+"}]}")}
		if err := w.Kind.start(t.Context(), w); err != nil {
			t.Fatal(err)
		}
	}
	if len(calls) != 1 || !strings.Contains(calls[0], "/shop/deploymentconfigs/web/instantiate ") ||
		!strings.Contains(calls[0], `"force":true`) || !strings.Contains(calls[0], `"latest":false`) {
		t.Errorf("calls = %q, want one forced instantiate that keeps the image", calls)
	}
}
