package workload

import (
	"context"
	"errors"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// OpenShift's helper pods can carry the application's labels.
const (
	deployerLabel = "openshift.io/deployer-pod-for.name"
	buildLabel    = "openshift.io/build.name"
)

var deploymentConfig = Kind{
	Name:             "DeploymentConfig",
	Short:            "dc",
	Resource:         schema.GroupVersionResource{Group: "apps.openshift.io", Version: "v1", Resource: "deploymentconfigs"},
	Custom:           true,
	RevisionLabel:    "deployment",
	ownerKind:        "ReplicationController",
	strategy:         recording.Kind{Strategy: "strategy", Limits: "rollingParams", Type: "Rolling", Excludes: "recreateParams"},
	start:            instantiate,
	startSubresource: "instantiate",
	selector: func(o object) (labels.Selector, error) {
		set, _, err := unstructured.NestedStringMap(o, "spec", "selector")
		if err == nil && len(set) == 0 {
			err = errors.New("it has none")
		}
		return labels.SelectorFromSet(set), err
	},
	read: func(o object, s *State) {
		// Only latestVersion tells a new rollout: one can start with no change to the template, and a change need not start one.
		s.Revision = o.text("status", "latestVersion")
		s.Identity = s.Revision
		progress := o.condition("Progressing")
		s.Complete = s.Complete && (progress == nil || progress.text("reason") == "NewReplicationControllerAvailable")
		if progress.text("reason") == "RolloutCancelled" {
			s.Problem, s.Message, s.GaveUp = recording.Aborted, progress.text("message"), true
		}
	},
}

func instantiate(ctx context.Context, w *Workload) error {
	for _, trigger := range object(w.Object.Object).list("spec", "triggers") {
		if trigger.text("type") == "ConfigChange" {
			return nil
		}
	}
	// Without force nothing happens, and latest would ship whatever image is newest.
	request := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": w.Object.GetAPIVersion(), "kind": "DeploymentRequest", "metadata": map[string]any{"name": w.Name},
		"name": w.Name, "force": true, "latest": false,
	}}
	_, err := w.API().Create(ctx, request, meta.CreateOptions{}, "instantiate")
	return w.Client.Explain("create deploymentconfigs/instantiate", err)
}
