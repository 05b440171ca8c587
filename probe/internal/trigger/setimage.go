package trigger

import (
	"fmt"
	"io"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var setImage = Kind{
	Flag: options.Flag{
		Name: "set-image", Usage: "roll by setting `CONTAINER=IMAGE`; repeatable",
		Field: func(o *options.Options) any { return &o.SetImage }, Marks: []string{options.Once},
	},
	Allow: (*workload.Kind).AllowChanging,
	read: func(o options.Options) (Factory, error) {
		pairs := strings.Split(strings.Join(o.SetImage, ","), ",")
		for _, pair := range pairs {
			if container, image, _ := strings.Cut(pair, "="); container == "" || image == "" || strings.ContainsAny(image, " \t\n") {
				return nil, fmt.Errorf("--set-image cannot be %q: write CONTAINER=IMAGE", pair)
			}
		}
		return func(w *workload.Workload, _ io.Writer) Trigger { return newSetImage(w, pairs) }, nil
	},
}

// newSetImage takes CONTAINER=IMAGE pairs. The container * stands for all.
func newSetImage(w *workload.Workload, pairs []string) *Change {
	action := "set image " + strings.Join(pairs, " ")
	return patching(w, action, action, func(current *unstructured.Unstructured) (types.PatchType, any, error) {
		spec := workload.Template(current).Spec
		var operations []map[string]string
		for _, pair := range pairs {
			name, image, _ := strings.Cut(pair, "=")
			var names []string
			before := len(operations)
			set := func(list string, containers []core.Container) {
				for i, container := range containers {
					if names = append(names, container.Name); name == container.Name || name == "*" {
						path := fmt.Sprintf("/spec/template/spec/%s/%d/", list, i)
						operations = append(operations, map[string]string{"op": "test", "path": path + "name", "value": container.Name},
							map[string]string{"op": "add", "path": path + "image", "value": image})
					}
				}
			}
			set("containers", spec.Containers)
			set("initContainers", spec.InitContainers)
			if len(operations) == before {
				return "", nil, fmt.Errorf("%s has no container %q: choose from %s", w, name, strings.Join(names, ", "))
			}
		}
		return types.JSONPatchType, operations, nil
	})
}
