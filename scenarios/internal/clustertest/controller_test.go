package clustertest

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// This file stands in for the controllers of OpenShift and Argo Rollouts. It scales real
// ReplicationControllers and ReplicaSets, and writes the status fields that those controllers do.

type custom struct {
	meta.ObjectMeta `json:"metadata"`
	Spec            struct {
		Replicas int32
		Template core.PodTemplateSpec
		Strategy struct {
			Canary struct {
				Steps []struct {
					SetWeight int32
					Pause     *struct{ Duration string }
				}
			}
		}
	}
}

// revision is one template's set of pods.
type revision struct {
	name            string
	template        core.PodTemplateSpec
	replicas, ready int32
}

type controller struct {
	fixture
	ctx       context.Context
	resource  schema.GroupVersionResource
	object    custom
	revisions []*revision
	// step is the canary step in progress, since stepBegan.
	step      int
	stepBegan time.Time
}

var (
	deploymentConfigs = schema.GroupVersionResource{Group: "apps.openshift.io", Version: "v1", Resource: "deploymentconfigs"}
	argoRollouts      = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}
	defineKinds       sync.Once
)

// deployCustom deploys a workload named web, and controls it until the test ends.
func deployCustom(t *testing.T, resource schema.GroupVersionResource, manifest string) fixture {
	t.Helper()
	s := goServer(t, "{spec: {replicas: 0}}")
	s.kubectl("delete", "-f", app("go-server"))
	defineKinds.Do(func() {
		s.kubectl("apply", "-f", app("custom-kinds"))
		s.kubectl("wait", "--for", "condition=Established", "-f", app("custom-kinds"))
	})
	s.kubectl("apply", "-f", app(manifest))
	c, done := &controller{fixture: s, ctx: t.Context(), resource: resource}, make(chan struct{})
	go func() {
		defer close(done)
		for ; c.ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if err := c.reconcile(); err != nil && c.ctx.Err() == nil {
				t.Log("test controller:", err)
			}
		}
	}()
	t.Cleanup(func() { <-done })
	s.kubectl("wait", "--for", "jsonpath={.status.availableReplicas}=2", resource.Resource+"/web", "--timeout", "2m")
	s.awaitRoutes()
	return s
}

func (c *controller) reconcile() error {
	api := kubeAny.Resource(c.resource).Namespace(c.namespace)
	raw, err := api.Get(c.ctx, "web", meta.GetOptions{})
	if err != nil {
		return err
	}
	text, _ := json.Marshal(raw)
	c.object = custom{}
	if err := json.Unmarshal(text, &c.object); err != nil {
		return err
	}
	status := c.reconcileArgo
	if c.resource == deploymentConfigs {
		status = c.reconcileOpenShift
	}
	fields, err := status()
	if err != nil {
		return err
	}
	var replicas, ready int32
	for _, r := range c.revisions {
		replicas, ready = replicas+r.replicas, ready+r.ready
	}
	maps.Copy(fields, map[string]any{"replicas": replicas, "availableReplicas": ready, "updatedReplicas": c.newest().replicas})
	patch, _ := json.Marshal(map[string]any{"status": fields})
	_, err = api.Patch(c.ctx, "web", types.MergePatchType, patch, meta.PatchOptions{}, "status")
	return err
}

func (c *controller) newest() *revision { return c.revisions[len(c.revisions)-1] }

func hashOf(template core.PodTemplateSpec) string {
	text, _ := json.Marshal(template)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}

// begin starts a revision if the template has changed.
func (c *controller) begin(suffix string) bool {
	if len(c.revisions) > 0 && hashOf(c.newest().template) == hashOf(c.object.Spec.Template) {
		return false
	}
	c.revisions = append(c.revisions, &revision{name: "web-" + suffix, template: c.object.Spec.Template})
	c.step, c.stepBegan = 0, time.Now()
	return true
}

// roll brings the newest revision to want pods, and takes away an old pod for each new one that is ready.
func (c *controller) roll(want int32, scale func(*revision, int32) error) error {
	if err := scale(c.newest(), want); err != nil {
		return err
	}
	spare := c.object.Spec.Replicas - c.newest().ready
	for _, old := range c.revisions[:len(c.revisions)-1] {
		keep := max(0, min(spare, old.ready))
		spare -= keep
		if err := scale(old, keep); err != nil {
			return err
		}
	}
	return nil
}

func (r *revision) labelled(key, value string) (core.PodTemplateSpec, meta.ObjectMeta) {
	template := *r.template.DeepCopy()
	template.Labels[key] = value
	return template, meta.ObjectMeta{Name: r.name}
}

func applyOptions(object runtime.Object) ([]byte, meta.PatchOptions) {
	text, _ := json.Marshal(object)
	return text, meta.PatchOptions{FieldManager: "test", Force: new(true)}
}

func (c *controller) reconcileOpenShift() (map[string]any, error) {
	pods := kube.CoreV1().Pods(c.namespace)
	if c.begin(strconv.Itoa(len(c.revisions)+1)) && len(c.revisions) > 1 {
		// The helpers carry the application's label, as 'oc new-app' makes them, and never become ready.
		for name, label := range map[string]string{"-deploy": "openshift.io/deployer-pod-for.name", "-build": "openshift.io/build.name"} {
			if _, err := pods.Create(c.ctx, &core.Pod{
				ObjectMeta: meta.ObjectMeta{Name: c.newest().name + name, Labels: map[string]string{"app": "web", label: c.newest().name}},
				Spec: core.PodSpec{
					RestartPolicy: core.RestartPolicyNever, ReadinessGates: []core.PodReadinessGate{{ConditionType: "never"}},
					Containers: []core.Container{{Name: "helper", Image: "busybox:1.37", Command: []string{"sleep", "2"}}},
				},
			}, meta.CreateOptions{}); err != nil {
				return nil, err
			}
		}
	}
	if err := pods.DeleteCollection(c.ctx, meta.DeleteOptions{}, meta.ListOptions{FieldSelector: "status.phase=Succeeded,spec.restartPolicy=Never"}); err != nil {
		return nil, err
	}
	err := c.roll(c.object.Spec.Replicas, func(r *revision, replicas int32) error {
		template, metadata := r.labelled("deployment", r.name)
		body, options := applyOptions(&core.ReplicationController{
			TypeMeta: meta.TypeMeta{APIVersion: "v1", Kind: "ReplicationController"}, ObjectMeta: metadata,
			Spec: core.ReplicationControllerSpec{Replicas: &replicas, Selector: template.Labels, Template: &template},
		})
		applied, err := kube.CoreV1().ReplicationControllers(c.namespace).Patch(c.ctx, r.name, types.ApplyPatchType, body, options)
		if err == nil {
			r.replicas, r.ready = applied.Status.Replicas, applied.Status.ReadyReplicas
		}
		return err
	})
	reason := "ReplicationControllerUpdated"
	if c.newest().ready == c.object.Spec.Replicas {
		reason = "NewReplicationControllerAvailable"
	}
	return map[string]any{
		"observedGeneration": c.object.Generation, "latestVersion": len(c.revisions),
		"conditions": []any{map[string]any{"type": "Progressing", "status": "True", "reason": reason}},
	}, err
}

func (c *controller) reconcileArgo() (map[string]any, error) {
	hash, steps := hashOf(c.object.Spec.Template), c.object.Spec.Strategy.Canary.Steps
	if c.begin(hash) && len(c.revisions) == 1 {
		c.step = len(steps)
	}
	want := c.object.Spec.Replicas
	for i := 0; i <= c.step && c.step < len(steps); i++ {
		if steps[i].SetWeight > 0 {
			want = c.object.Spec.Replicas * steps[i].SetWeight / 100
		}
	}
	err := c.roll(want, func(r *revision, replicas int32) error {
		template, metadata := r.labelled("rollouts-pod-template-hash", hashOf(r.template))
		body, options := applyOptions(&apps.ReplicaSet{
			TypeMeta: meta.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: metadata,
			Spec: apps.ReplicaSetSpec{Replicas: &replicas, Selector: &meta.LabelSelector{MatchLabels: template.Labels}, Template: template},
		})
		applied, err := kube.AppsV1().ReplicaSets(c.namespace).Patch(c.ctx, r.name, types.ApplyPatchType, body, options)
		if err == nil {
			r.replicas, r.ready = applied.Status.Replicas, applied.Status.ReadyReplicas
		}
		return err
	})
	status := map[string]any{
		"observedGeneration": strconv.FormatInt(c.object.Generation, 10), "currentPodHash": hash, "currentStepIndex": c.step,
		"phase": "Progressing", "pauseConditions": nil,
	}
	done := c.newest().ready == want
	switch {
	case c.step == len(steps) && done:
		status["phase"] = "Healthy"
	case c.step < len(steps) && steps[c.step].Pause != nil:
		status["phase"], status["pauseConditions"] = "Paused", []any{map[string]any{"reason": "CanaryPauseStep"}}
		length, _ := time.ParseDuration(steps[c.step].Pause.Duration)
		done = time.Since(c.stepBegan) > length
	}
	if done && c.step < len(steps) {
		c.step, c.stepBegan = c.step+1, time.Now()
	}
	return status, err
}
