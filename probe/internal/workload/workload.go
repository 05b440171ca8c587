// Package workload knows the kinds of controller that roll pods, and reads their state.
package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// TuningLabel marks a workload that may have trial settings. Its value is the workload's UID, so that the
// label means nothing on a copy.
const TuningLabel = "rollprobe/tuning"

// State is a workload's status, with what is needed to follow a rollout.
type State struct {
	recording.Status
	// Identity changes when a rollout is asked for.
	Identity string
	// PodTemplate is the same for two states that make the same pods.
	PodTemplate string
	// Tuned is set while the workload has the TuningLabel.
	Tuned bool
	// Blocked says why a change to the template would not roll, and what to do about it.
	Blocked string
	// Gate is the setting that holds pods back, such as a pause or a partition. Changing it can start a rollout.
	Gate   string
	Paused bool
	// WillResume is set during a pause that will end by itself.
	WillResume bool
	// Problem is a stall reason that the controller reports. GaveUp is set when it has stopped waiting.
	Problem, Message string
	GaveUp           bool
}

type Workload struct {
	Kind     *Kind
	Name     string
	Client   *cluster.Client
	Object   *unstructured.Unstructured
	Selector labels.Selector
}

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

func (w *Workload) String() string { return w.Kind.Ref(w.Name) }

// Describe is what a recording says of the workload, before its Service and its trigger are known.
func (w *Workload) Describe() *recording.Workload {
	return &recording.Workload{Context: w.Client.Context, Namespace: w.Client.Namespace, Kind: w.Kind.Name, Name: w.Name, KindInfo: w.Kind.Info()}
}

// StartIfChanged makes sure that a write which changed the pod template rolls, and reports whether it was one.
func (w *Workload) StartIfChanged(ctx context.Context, before, after *unstructured.Unstructured) (changed bool, err error) {
	if changed = !SameTemplate(before, after); changed && w.Kind.start != nil {
		err = w.Kind.start(ctx, w)
	}
	return changed, err
}

// SameTemplate reports whether two workloads would make the same pods.
func SameTemplate(a, b *unstructured.Unstructured) bool {
	return reflect.DeepEqual(Template(a), Template(b))
}

func (w *Workload) Reference() meta.OwnerReference {
	return meta.OwnerReference{APIVersion: w.Object.GetAPIVersion(), Kind: w.Kind.Name, Name: w.Name, UID: w.Object.GetUID()}
}

func (w *Workload) API() dynamic.ResourceInterface {
	return w.Client.Dynamic.Resource(w.Kind.Resource).Namespace(w.Client.Namespace)
}

// Patch sends patch as JSON, under rollprobe's field manager.
func (w *Workload) Patch(ctx context.Context, kind types.PatchType, patch any, how meta.PatchOptions) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	how.FieldManager = ownership.Manager
	return w.API().Patch(ctx, w.Name, kind, data, how)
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
	// Only a custom kind can have a malformed template. What can be read of it is enough.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object(of.Object).child("spec", "template"), &template)
	return template
}

func (w *Workload) State() State { return w.Kind.State(w.Object) }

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
	pod := Template(of)
	spec := pod.Spec
	state.Labels = pod.Labels
	for _, container := range spec.Containers {
		state.Images = append(state.Images, container.Image)
	}
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		state.Containers = append(state.Containers, container.Name)
	}
	state.Tuned = of.GetUID() != "" && of.GetLabels()[TuningLabel] == string(of.GetUID())
	if state.Paused = o.text("spec", "paused") == "true"; state.Paused {
		state.Blocked, state.Gate = "is paused: resume it first, or pass the resuming command to --exec", "paused"
	}
	if failure := o.condition("ReplicaFailure"); failure.text("status") == "True" {
		state.Problem, state.Message = CreateFailure(failure.text("message")), failure.text("message")
	}
	if progress := o.condition("Progressing"); progress.text("reason") == "ProgressDeadlineExceeded" {
		state.Problem = cmp.Or(state.Problem, recording.ProgressDeadline)
		state.Message, state.GaveUp = cmp.Or(state.Message, progress.text("message")), true
	}
	strategy := o.child("spec", k.strategy.Strategy)
	state.readStrategy(strategy.text("type"), strategy.child(k.strategy.Limits))
	k.read(o, &state)
	if state.PodTemplate = string(template); len(spec.Containers) == 0 {
		state.PodTemplate = state.Identity // the template is in another object, as with Argo's workloadRef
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

// object reads fields of an API object. A missing field reads as the zero value.
type object map[string]any

func (o object) field(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, path...)
	return value
}

func (o object) child(path ...string) object {
	child, _ := o.field(path...).(map[string]any)
	return child
}

func (o object) list(path ...string) []object {
	items, _ := o.field(path...).([]any)
	objects := make([]object, len(items))
	for i, item := range items {
		objects[i], _ = item.(map[string]any)
	}
	return objects
}

// text reads numbers too, as some fields are a number in one kind and a string in another.
func (o object) text(path ...string) string {
	if value := o.field(path...); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

func (o object) number(path ...string) int {
	number, _ := strconv.Atoi(o.text(path...))
	return number
}

func (o object) condition(kind string) object {
	for _, condition := range o.list("status", "conditions") {
		if condition.text("type") == kind {
			return condition
		}
	}
	return nil
}

func labelSelector(o object) (labels.Selector, error) {
	var selector meta.LabelSelector
	if o.child("spec", "selector") == nil {
		return nil, errors.New("it has none")
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.child("spec", "selector"), &selector); err != nil {
		return nil, err
	}
	return meta.LabelSelectorAsSelector(&selector)
}

func (s *State) readStrategy(name string, limits object) {
	s.Strategy, s.MaxSurge, s.MaxUnavailable = name, limits.text("maxSurge"), limits.text("maxUnavailable")
}
