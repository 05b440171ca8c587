// Package workload knows the kinds of controller that roll pods, and reads their state.
package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// TuningLabel is on a workload that may have trial settings. Its value is the workload's UID, so that a copy is not marked.
const TuningLabel = "rollprobe/tuning"

// Kinds lists what can be rolled.
var Kinds = []*Kind{&deployment, &statefulSet, &daemonSet, &deploymentConfig, &argoRollout}

// Kind describes one kind of workload.
type Kind struct {
	Name     string
	Short    string
	Resource schema.GroupVersionResource
	// Custom is set when the API server may not take strategic merge patches for it.
	Custom bool
	// RevisionLabel is the pod label that tells revisions apart.
	RevisionLabel string

	// ownerKind is the kind that owns the pods, when the workload does not own them itself.
	ownerKind string
	// selector is needed where spec.selector is not a label selector.
	selector func(object) (labels.Selector, error)
	// read adds the kind's own part to a state.
	read func(object, *State)
	// Start, if set, makes a changed template roll where the controller would not by itself.
	Start func(context.Context, *Workload) error
}

// State is a workload's status, with what is needed to follow a rollout.
type State struct {
	recording.Status
	// Identity changes when a rollout is asked for.
	Identity string
	// PodTemplate is the same for two states that make the same pods.
	PodTemplate string
	// Tuned is set while the workload has the TuningLabel.
	Tuned bool
	// Hold says what keeps a change from rolling, and the way out. Release changes when that does.
	Hold, Release string
	Paused        bool
	// Resting is set during a pause that will end by itself.
	Resting bool
	// Problem is a stall reason that the controller reports. GaveUp is set when it has stopped waiting.
	Problem, Message string
	GaveUp           bool
}

// Workload is one object of a Kind.
type Workload struct {
	Kind     *Kind
	Name     string
	Client   *cluster.Client
	Object   *unstructured.Unstructured
	Selector labels.Selector
}

// Parse reads KIND/NAME in any of kubectl's spellings.
func Parse(reference string) (*Kind, string, error) {
	spelling, name, _ := strings.Cut(reference, "/")
	if name == "" || strings.Contains(name, "/") {
		return nil, "", fmt.Errorf("%q does not name a workload: write KIND/NAME, such as deploy/web", reference)
	}
	resource, group, _ := strings.Cut(strings.ToLower(spelling), ".")
	for _, kind := range Kinds {
		if slices.Contains([]string{strings.ToLower(kind.Name), kind.Resource.Resource, kind.Short}, resource) &&
			slices.Contains([]string{"", kind.Resource.Group, kind.Resource.Version + "." + kind.Resource.Group}, group) {
			return kind, name, nil
		}
	}
	return nil, "", fmt.Errorf("cannot roll a %q: use deployment, statefulset, daemonset, deploymentconfig or rollout", spelling)
}

// Find fetches the workload that reference names.
func Find(ctx context.Context, client *cluster.Client, reference string) (*Workload, error) {
	kind, name, err := Parse(reference)
	if err != nil {
		return nil, err
	}
	w := &Workload{Kind: kind, Name: name, Client: client}
	w.Object, err = w.API().Get(ctx, name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, w.missing(ctx)
	}
	if err != nil {
		return nil, client.Explain("get "+kind.Resource.GroupResource().String(), err)
	}
	selector := kind.selector
	if selector == nil {
		selector = labelSelector
	}
	if w.Selector, err = selector(w.Object.Object); err != nil {
		return nil, fmt.Errorf("cannot read the selector of %s: %w", w, err)
	}
	return w, nil
}

func (w *Workload) missing(ctx context.Context) error {
	const listed = 8
	others, err := w.API().List(ctx, meta.ListOptions{Limit: listed})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("this cluster has no %s: check the kind and --context", w.Kind.Resource.GroupResource())
	}
	hint := "check the name, -n and --context"
	if err == nil && len(others.Items) > 0 {
		var names []string
		for _, other := range others.Items {
			names = append(names, other.GetName())
		}
		hint = "check -n, or choose from " + strings.Join(names, ", ")
	}
	return fmt.Errorf("%s was not found in namespace %s: %s", w, w.Client.Namespace, hint)
}

func (w *Workload) String() string { return strings.ToLower(w.Kind.Name) + "/" + w.Name }

// Reference makes the workload another object's owner.
func (w *Workload) Reference() meta.OwnerReference {
	return meta.OwnerReference{APIVersion: w.Object.GetAPIVersion(), Kind: w.Kind.Name, Name: w.Name, UID: w.Object.GetUID()}
}

// API reaches the workload's kind in its namespace.
func (w *Workload) API() dynamic.ResourceInterface {
	return w.Client.Dynamic.Resource(w.Kind.Resource).Namespace(w.Client.Namespace)
}

// Owns reports whether pod is one of the workload's backends. Matching its selector is not enough.
func (w *Workload) Owns(pod *core.Pod) bool {
	owner := meta.GetControllerOf(pod)
	if owner == nil || pod.Labels[deployerLabel] != "" || pod.Labels[buildLabel] != "" {
		return false
	}
	if w.Kind.ownerKind == "" {
		return owner.Kind == w.Kind.Name && owner.Name == w.Name
	}
	// The owner is named after the workload, with a suffix. A very long name is shortened first.
	const shortenedTo = 240
	stem := owner.Name[:max(0, strings.LastIndex(owner.Name, "-"))]
	return owner.Kind == w.Kind.ownerKind && (stem == w.Name || len(stem) >= shortenedTo && strings.HasPrefix(w.Name, stem))
}

// Template returns the pod template of an object. It is empty where there is none.
func Template(of *unstructured.Unstructured) core.PodTemplateSpec {
	var template core.PodTemplateSpec
	// The API server has checked built-in kinds. Of a faulty custom one, use what can be read.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object(of.Object).child("spec", "template"), &template)
	return template
}

// State reads the state of an object of this kind.
func (k *Kind) State(of *unstructured.Unstructured) State {
	o := object(of.Object)
	template, _ := json.Marshal(o.child("spec", "template")) // it was decoded from JSON
	state := State{Identity: string(template)}
	state.Desired = 1
	if o.text("spec", "replicas") != "" {
		state.Desired = o.number("spec", "replicas")
	}
	state.Updated = o.number("status", "updatedReplicas")
	state.Available = o.number("status", "availableReplicas")
	state.MinReady = time.Duration(o.number("spec", "minReadySeconds")) * time.Second
	state.Complete = state.Updated >= state.Desired && state.Available >= state.Desired &&
		o.number("status", "replicas") <= state.Updated
	spec := Template(of).Spec
	for _, container := range spec.Containers {
		state.Images = append(state.Images, container.Image)
	}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		state.Containers = append(state.Containers, container.Name)
	}
	state.Tuned = of.GetUID() != "" && of.GetLabels()[TuningLabel] == string(of.GetUID())
	if state.Paused = o.text("spec", "paused") == "true"; state.Paused {
		state.Hold, state.Release = "is paused: resume it first, or pass the resuming command to --exec", "paused"
	}
	if failure := o.condition("ReplicaFailure"); failure.text("status") == "True" {
		state.Problem, state.Message = CreateFailure(failure.text("message")), failure.text("message")
	}
	if progress := o.condition("Progressing"); progress.text("reason") == "ProgressDeadlineExceeded" {
		state.Problem = cmp.Or(state.Problem, recording.ProgressDeadline)
		state.Message, state.GaveUp = cmp.Or(state.Message, progress.text("message")), true
	}
	k.read(o, &state)
	if state.PodTemplate = string(template); len(spec.Containers) == 0 {
		state.PodTemplate = state.Identity // the template is another object's
	}

	if o.text("status", "observedGeneration") != o.text("metadata", "generation") {
		// The status is still about an earlier spec.
		state.Complete, state.GaveUp, state.Revision, state.Step, state.Problem = false, false, "", "", ""
	}
	return state
}

// CreateFailure gives the stall reason for a controller's failure to create pods.
func CreateFailure(message string) string {
	if strings.Contains(message, "quota") {
		return recording.Quota
	}
	return recording.CreateFailed
}
