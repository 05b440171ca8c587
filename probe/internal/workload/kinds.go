package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

var Kinds = []*Kind{&deployment, &statefulSet, &daemonSet, &deploymentConfig, &argoRollout}

type Kind struct {
	Name     string
	Short    string
	Resource schema.GroupVersionResource
	// Custom is set when the API server may not take strategic merge patches for it.
	Custom bool
	// RevisionLabel is the pod label that tells revisions apart.
	RevisionLabel string
	// AfterRollback is what the user must still do when the spec has been rolled back, if anything.
	AfterRollback string

	// strategy says where the spec has maxSurge and maxUnavailable. Info adds the API version.
	strategy recording.Kind
	// ownerKind is the kind that owns the pods, when the workload does not own them itself.
	ownerKind string
	// selector is needed where spec.selector is not a label selector.
	selector func(object) (labels.Selector, error)
	// read adds the kind's own part to a state.
	read func(object, *State)
	// start, if set, rolls a changed template where the controller would not. It creates startSubresource.
	start            func(context.Context, *Workload) error
	startSubresource string
}

func (k *Kind) Info() recording.Kind {
	info := k.strategy
	info.APIVersion = k.Resource.GroupVersion().String()
	return info
}

// Ref returns KIND/NAME, as in deployment/web.
func (k *Kind) Ref(name string) string { return strings.ToLower(k.Name) + "/" + name }

// AllowReading adds the permission to read the named workloads, or all of the kind.
func (k *Kind) AllowReading(r *cluster.Rules, names []string) {
	r.Allow("get list watch", k.Resource.Group, k.Resource.Resource, names...)
}

func (k *Kind) AllowChanging(r *cluster.Rules, names []string) {
	r.Allow("get list watch patch", k.Resource.Group, k.Resource.Resource, names...)
	if k.start != nil {
		r.Allow("create", k.Resource.Group, k.Resource.Resource+"/"+k.startSubresource, names...)
	}
}

func KindNames() (names []string) {
	for _, kind := range Kinds {
		names = append(names, strings.ToLower(kind.Name))
	}
	return names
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
	return nil, "", fmt.Errorf("cannot roll a %q: use %s", spelling, options.OneOf(KindNames()))
}
