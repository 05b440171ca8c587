package tuning

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestTriesThatAreRefused(t *testing.T) {
	for tries, want := range map[string]string{
		"nap=1s": "choose from preStop", "preStop": "preStop=A,B", "preStop=3": "with their unit", "grace=1.5s": "whole seconds",
		"maxSurge=many": "a count", "readiness=yes": "give tcp", "preStop=1s preStop=2s": "once",
		"preStop=1s,2s,3s,4s minReadySeconds=1s,2s,3s,4s": "over 12 combinations",
	} {
		w := newWorkload()
		w.try = strings.Fields(tries)
		if err := w.prepare(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--try %s gives %v, want %q", tries, err, want)
		}
	}
	recreate, hooked := newWorkload(), newWorkload()
	recreate.try, recreate.plan.Status.Strategy = []string{"maxSurge=1"}, "Recreate"
	hooked.try, hooked.patchErr = []string{"preStop=1s"}, errors.New("it has an HTTP hook")
	for want, w := range map[string]*fakeWorkload{"Recreate strategy has no maxSurge": recreate, "--try: it has an HTTP hook": hooked} {
		if err := w.prepare(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPatchOfEachTry(t *testing.T) {
	custom := recording.Workload{Kind: "Fleet", KindInfo: recording.Kind{Strategy: "update", Limits: "pace"}}
	for _, c := range []struct {
		workload  recording.Workload
		try, want string
	}{
		{recording.Workload{Kind: "Deployment"}, "maxSurge=25%", `{"strategy":{"rollingUpdate":{"maxSurge":"25%"}}}`},
		{recording.Workload{Kind: "StatefulSet"}, "maxUnavailable=2", `{"updateStrategy":{"rollingUpdate":{"maxUnavailable":2}}}`},
		{recording.Workload{Kind: "DaemonSet"}, "maxSurge=1", `{"updateStrategy":{"rollingUpdate":{"maxSurge":1}}}`},
		{recording.Workload{Kind: "DeploymentConfig"}, "maxSurge=1", `{"strategy":{"rollingParams":{"maxSurge":1}}}`},
		{recording.Workload{Kind: "Rollout"}, "maxSurge=1", `{"strategy":{"canary":{"maxSurge":1}}}`},
		{custom, "maxSurge=1", `{"update":{"pace":{"maxSurge":1}}}`},
		{custom, "terminationGracePeriodSeconds=1m", `{"template":{"spec":{"terminationGracePeriodSeconds":60}}}`},
		{custom, "minReady=10s", `{"minReadySeconds":10}`},
		{custom, "readiness=/ready", `{"template":{"spec":{"containers":[{"name":"app","readinessProbe":` +
			`{"exec":null,"grpc":null,"httpGet":{"path":"/ready","port":80},"periodSeconds":1,"tcpSocket":null}}]}}}`},
	} {
		w := newWorkload()
		w.try, w.plan.Header.Workload = []string{c.try}, &c.workload
		if err := w.prepare(); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(w.tries[0].Patches); string(got) != `[{"spec":`+c.want+`}]` {
			t.Errorf("--try %s on a %s gives %s, want the spec %s", c.try, c.workload.Kind, got, c.want)
		}
	}
}

func TestMovedSleepsKeepTheirOrder(t *testing.T) {
	var c candidate
	c.Sleeps = map[string]int{"nginx": 5, "php": 7}
	if got := c.withSleepsMoved(-2).describe(); got != "preStop 3 s for nginx, preStop 5 s for php" || c.Sleeps["php"] != 7 {
		t.Errorf("got %q, and the original is %v", got, c.Sleeps)
	}
}
