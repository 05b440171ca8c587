package agent

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

const startTimeout = time.Minute

var (
	running   = agentIs(core.ContainerState{Running: &core.ContainerStateRunning{}})
	noCommand = agentIs(core.ContainerState{Terminated: &core.ContainerStateTerminated{Message: "executable file not found in $PATH"}})
)

func agentIs(state core.ContainerState) *core.PodStatus {
	return &core.PodStatus{ContainerStatuses: []core.ContainerStatus{{Name: container, State: state}}}
}

// fakeJobs is a cluster in which each Job has one pod. Its status is withShell or without, by the Job's command. With nil there is no pod.
func fakeJobs(withShell, without *core.PodStatus, objects ...runtime.Object) (*fake.Clientset, func() []batch.Job) {
	api, began := fake.NewSimpleClientset(objects...), time.Now()
	jobs := func() []batch.Job {
		list, _ := api.Tracker().List(batch.SchemeGroupVersion.WithResource("jobs"), batch.SchemeGroupVersion.WithKind("Job"), "shop")
		return list.(*batch.JobList).Items
	}
	api.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		if time.Since(began) >= startTimeout {
			return true, nil, context.DeadlineExceeded // the fake ignores contexts
		}
		pods := &core.PodList{}
		for _, job := range jobs() {
			status := map[string]*core.PodStatus{"sh": withShell, "rollprobe": without}[job.Spec.Template.Spec.Containers[0].Command[0]]
			if status != nil {
				pods.Items = append(pods.Items, core.Pod{ObjectMeta: meta.ObjectMeta{Name: "agent-1", Labels: job.Labels}, Status: *status})
			}
		}
		return true, pods, nil
	})
	return api, jobs
}

func launch(t *testing.T, api *fake.Clientset, waiting func(string)) (*Agents, error) {
	return Launch(t.Context(), &cluster.Client{API: api, Namespace: "shop"}, Spec{Count: 1, StartTimeout: startTimeout}, waiting)
}

func TestAgentThatCannotStartIsExplainedAndRemoved(t *testing.T) {
	unschedulable := &core.PodStatus{Conditions: []core.PodCondition{{Type: core.PodScheduled, Reason: core.PodReasonUnschedulable, Message: "0/2 nodes"}}}
	quota := &core.Event{ObjectMeta: meta.ObjectMeta{Name: "a", Namespace: "shop"}, Reason: "FailedCreate", Message: "exceeded quota"}
	for want, test := range map[string]struct {
		status *core.PodStatus
		waits  bool
	}{
		"has neither sh nor rollprobe":           {status: noCommand},
		"ErrImagePull (denied): pass --agent-im": {status: agentIs(core.ContainerState{Waiting: &core.ContainerStateWaiting{Reason: "ErrImagePull", Message: "denied"}})},
		"it exited with code 3":                  {status: agentIs(core.ContainerState{Terminated: &core.ContainerStateTerminated{ExitCode: 3}})},
		"its pod failed (Evicted":                {status: &core.PodStatus{Phase: core.PodFailed, Reason: "Evicted"}},
		"its pod was refused (exceeded quota)":   {},
		"its pod was not running after 1m0s":     {agentIs(core.ContainerState{Waiting: &core.ContainerStateWaiting{Reason: "ContainerCreating"}}), true},
		"after 1m0s (0/2 nodes): see --agent-to": {unschedulable, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			api, jobs := fakeJobs(test.status, test.status, quota)
			began, progress := time.Now(), ""
			_, err := launch(t, api, func(reason string) { progress = reason })
			if !strings.Contains(fmt.Sprint(err), want) || len(jobs()) > 0 || (time.Since(began) >= startTimeout) != test.waits {
				t.Errorf("got %v after %s with %d Jobs left, want %q and none", err, time.Since(began), len(jobs()), want)
			}
			if strings.Contains(progress, "0/2 nodes") != (test.status == unschedulable) {
				t.Errorf("%s: got the progress %q", want, progress)
			}
		})
	}
}

func TestImageWithNoShellRunsItsOwnRollprobe(t *testing.T) {
	for _, openShift := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			api, jobs := fakeJobs(noCommand, running)
			if openShift {
				api.Resources = []*meta.APIResourceList{{GroupVersion: "security.openshift.io/v1"}}
			}
			a, err := launch(t, api, nil)
			if err != nil || len(jobs()) != 1 || a.Owner().Name != jobs()[0].Name || a.program[0] != "rollprobe" {
				t.Fatalf("got %+v and %v with %d Jobs, want only the second Job", a, err, len(jobs()))
			}
			if user := jobs()[0].Spec.Template.Spec.SecurityContext.RunAsUser; (user == nil) != openShift {
				t.Errorf("OpenShift %t: got the user %v, want one set only elsewhere", openShift, user)
			}
			if err := a.whyDead(t.Context(), "agent-1"); err != nil {
				t.Errorf("got %v for a running agent", err)
			}
			a.Remove()
			if err := a.whyDead(t.Context(), "agent-1"); !strings.Contains(fmt.Sprint(err), "was deleted") {
				t.Errorf("got %v for a removed agent", err)
			}
			time.Sleep(startTimeout)
			if err := a.whyDead(t.Context(), "agent-1"); err != nil {
				t.Errorf("got %v with the API server unreachable, want no verdict", err)
			}
		})
	}
}
