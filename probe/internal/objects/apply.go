package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/ownership"
)

func Describe(object *unstructured.Unstructured) string {
	return strings.ToLower(object.GetKind()) + "/" + object.GetName()
}

type Applier struct {
	client *cluster.Client
	mapper apimeta.RESTMapper
	// OnUpdate, if set, gets each object that was updated, as it was before.
	OnUpdate func(api dynamic.ResourceInterface, before *unstructured.Unstructured)
}

// NewApplier returns an Applier, which discovers the cluster's kinds on first use.
func NewApplier(client *cluster.Client) *Applier {
	return &Applier{client: client, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))}
}

// Apply creates or updates one object as kubectl apply does, so that a field dropped from a manifest is removed.
func (a *Applier) Apply(ctx context.Context, manifest *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	object := manifest.DeepCopy()
	api, _, err := a.resource(object)
	if err != nil {
		return nil, err
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", core.LastAppliedConfigAnnotation)
	record, err := json.Marshal(object)
	if err == nil {
		err = unstructured.SetNestedField(object.Object, string(record), "metadata", "annotations", core.LastAppliedConfigAnnotation)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot apply %s: %w", Describe(object), err)
	}

	live, err := api.Get(ctx, object.GetName(), meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		live, err = api.Create(ctx, object,
			meta.CreateOptions{DryRun: dryRun, FieldManager: ownership.Manager, FieldValidation: meta.FieldValidationStrict})
	} else if err == nil {
		var kind types.PatchType
		var patch []byte
		if kind, patch, err = threeWayPatch(live, object); err != nil {
			return nil, fmt.Errorf("cannot apply %s: %w", Describe(object), err)
		}
		before := live
		live, err = api.Patch(ctx, object.GetName(), kind, patch,
			meta.PatchOptions{DryRun: dryRun, FieldManager: ownership.Manager, FieldValidation: meta.FieldValidationStrict})
		if err == nil && len(dryRun) == 0 && a.OnUpdate != nil {
			a.OnUpdate(api, before)
		}
	}
	return live, a.client.Explain("apply "+Describe(object), WithoutValues(err))
}

// RequireNamespaced fails for an object that would outlive its namespace, or that cannot be applied at all.
func (a *Applier) RequireNamespaced(object *unstructured.Unstructured) error {
	_, namespaced, err := a.resource(object)
	if err == nil && !namespaced {
		return fmt.Errorf("%s is cluster-wide, so it would outlive the throw-away namespace: apply it beforehand", Describe(object))
	}
	return err
}

func (a *Applier) resource(object *unstructured.Unstructured) (api dynamic.ResourceInterface, namespaced bool, err error) {
	kind := object.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	switch {
	case apimeta.IsNoMatchError(err):
		return nil, false, fmt.Errorf("%s has apiVersion %s, which this cluster does not serve: %s",
			Describe(object), object.GetAPIVersion(), a.replacement(kind))
	case err != nil:
		return nil, false, a.client.Explain("discover the cluster's kinds", err)
	case mapping.Scope.Name() != apimeta.RESTScopeNameNamespace:
		return a.client.Dynamic.Resource(mapping.Resource), false, nil
	case object.GetNamespace() != "" && object.GetNamespace() != a.client.Namespace:
		return nil, false, fmt.Errorf("%s is for namespace %s, and the run is in %s: pass -n, or drop the namespace from the file",
			Describe(object), object.GetNamespace(), a.client.Namespace)
	}
	return a.client.Dynamic.Resource(mapping.Resource).Namespace(a.client.Namespace), true, nil
}

func (a *Applier) replacement(kind schema.GroupVersionKind) string {
	// The kinds of the old extensions group moved to apps and networking.k8s.io.
	for _, group := range []string{kind.Group, "apps", "networking.k8s.io"} {
		if mapping, err := a.mapper.RESTMapping(schema.GroupKind{Group: group, Kind: kind.Kind}); err == nil {
			advice := "use " + mapping.GroupVersionKind.GroupVersion().String()
			if group == "apps" {
				advice += ", which also needs spec.selector"
			}
			return advice
		}
	}
	return "check the kind, or install its CustomResourceDefinition"
}

func threeWayPatch(live, wanted *unstructured.Unstructured) (types.PatchType, []byte, error) {
	original := []byte(live.GetAnnotations()[core.LastAppliedConfigAnnotation])
	current, _ := json.Marshal(live) // both were decoded from JSON
	modified, _ := json.Marshal(wanted)
	typed, err := scheme.Scheme.New(wanted.GroupVersionKind())
	if err != nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
		return types.MergePatchType, patch, err
	}
	fields, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, fields, true)
	return types.StrategicMergePatchType, patch, err
}
