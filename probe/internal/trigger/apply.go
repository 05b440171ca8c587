package trigger

import (
	"context"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var apply = Kind{
	Flag: options.Flag{
		Name: "apply", Usage: "roll by applying the manifests at this `path`",
		Field: func(o *options.Options) any { return &o.Apply }, Marks: []string{options.Once, options.File},
	},
	Allow: (*workload.Kind).AllowChanging,
	read: func(o options.Options) (Factory, error) {
		manifests, err := objects.Read(o.Resolve(o.Apply))
		if err != nil {
			return nil, fmt.Errorf("--apply: %w", err)
		}
		return func(w *workload.Workload, _ io.Writer) Trigger { return newApply(w, o.Apply, manifests) }, nil
	},
}

func newApply(w *workload.Workload, source string, manifests []*unstructured.Unstructured) *Change {
	var names []string
	for _, object := range manifests {
		names = append(names, objects.Describe(object))
	}
	c := &Change{
		workload: w, brief: "apply", full: "apply " + source + " (" + strings.Join(names, ", ") + ")",
		notUndone: "Other objects that were applied stay as they are.",
	}
	applier := objects.NewApplier(w.Client)
	applier.OnUpdate = c.noteWrite
	c.edit = func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
		for _, object := range manifests {
			applied, err := applier.Apply(ctx, object, dryRun)
			if err != nil {
				return nil, err
			}
			if applied.GetUID() == current.GetUID() {
				current = applied
			}
		}
		return current, nil
	}
	return c
}
