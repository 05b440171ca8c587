package trigger

import (
	"encoding/json"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var patch = Kind{
	Flag: options.Flag{
		Name: "patch", Usage: "roll by applying a strategic merge or JSON `patch`, given as text or a file",
		Field: func(o *options.Options) any { return &o.Patch }, Marks: []string{options.Once, options.Secret, options.Patch},
	},
	Allow: (*workload.Kind).AllowChanging,
	read: func(o options.Options) (Factory, error) {
		parsed, err := objects.ReadPatch(o, o.Patch)
		if err != nil {
			return nil, fmt.Errorf("--patch: %w", err)
		}
		return func(w *workload.Workload, _ io.Writer) Trigger { return newPatch(w, parsed) }, nil
	},
}

func newPatch(w *workload.Workload, parsed any) *Change {
	text, _ := json.Marshal(parsed) // it came from JSON
	return patching(w, "patch", "patch it with "+string(text), func(current *unstructured.Unstructured) (types.PatchType, any, error) {
		object, strategic := parsed.(map[string]any)
		switch {
		case !strategic:
			return types.JSONPatchType, parsed, nil
		case !w.Kind.Custom:
			return types.StrategicMergePatchType, parsed, nil
		}
		merge, err := objects.ToMergePatch(current, object)
		return types.MergePatchType, merge, err
	})
}
