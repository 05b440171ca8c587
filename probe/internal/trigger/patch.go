package trigger

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Restart rolls w as kubectl rollout restart does. For an Argo Rollout this goes through the
// canary steps, which restartAt would skip.
func Restart(w *workload.Workload) *Change {
	return patching(w, "restart", "restart it", func(*unstructured.Unstructured) (types.PatchType, any, error) {
		patch := map[string]any{}
		// With whole seconds, two restarts in one second would be one.
		err := unstructured.SetNestedField(patch, time.Now().Format(time.RFC3339Nano),
			"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
		return types.MergePatchType, patch, err
	})
}

// SetImage takes CONTAINER=IMAGE pairs. The container * stands for all.
func SetImage(w *workload.Workload, pairs []string) *Change {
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

// ParsePatch reads YAML or JSON: an object is a strategic merge patch, and a list a JSON patch.
func ParsePatch(text []byte) (any, error) {
	var patch any
	if err := yaml.UnmarshalStrict(text, &patch); err != nil {
		return nil, fmt.Errorf("the patch is neither YAML nor JSON: %w", err)
	}
	if goesOn(text) {
		return nil, errors.New("the patch has several documents: merge them into one, or use --apply for whole objects")
	}
	switch patch.(type) {
	case map[string]any, []any:
		return patch, nil
	}
	return nil, errors.New(`the patch is neither a file nor an object: give a path, or text such as '{"spec": {...}}'`)
}

// Patch applies what ParsePatch returned.
func Patch(w *workload.Workload, patch any) *Change {
	text, _ := json.Marshal(patch) // it came from JSON
	return patching(w, "patch", "patch it with "+string(text), func(current *unstructured.Unstructured) (types.PatchType, any, error) {
		object, strategic := patch.(map[string]any)
		switch {
		case !strategic:
			return types.JSONPatchType, patch, nil
		case !w.Kind.Custom:
			return types.StrategicMergePatchType, patch, nil
		}
		merge, err := mergeTemplateHere(current, runtime.DeepCopyJSON(object))
		return types.MergePatchType, merge, err
	})
}

// mergeTemplateHere turns a strategic patch into a plain one, which would otherwise replace the
// whole list of containers.
func mergeTemplateHere(current *unstructured.Unstructured, patch map[string]any) (map[string]any, error) {
	change, found, err := unstructured.NestedMap(patch, "spec", "template")
	if err != nil || !found {
		return patch, err
	}
	template, _, err := unstructured.NestedMap(current.Object, "spec", "template")
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(template), change, core.PodTemplateSpec{})
	if err != nil {
		return nil, fmt.Errorf("the patch does not fit a pod template: %w", err)
	}
	data, err := MergePatch(template, merged)
	if err != nil {
		return nil, err
	}
	var difference map[string]any
	if err := json.Unmarshal(data, &difference); err != nil {
		return nil, err
	}
	return patch, unstructured.SetNestedMap(patch, difference, "spec", "template")
}

var quotedObject = regexp.MustCompile(`(?s)Invalid value: ["{].{60,}["}]: `)

// shorten takes the quoted object, with its environment values, out of a validation error.
func shorten(err error) error {
	var status *apierrors.StatusError
	if errors.As(err, &status) {
		status.ErrStatus.Message = quotedObject.ReplaceAllString(status.ErrStatus.Message, "")
	}
	return err
}

// PatchManifest applies what ParsePatch returned to a workload's manifest, with no cluster.
func PatchManifest(manifest *unstructured.Unstructured, patch any) error {
	var err error
	if object, strategic := patch.(map[string]any); strategic {
		if patch, err = mergeTemplateHere(manifest, runtime.DeepCopyJSON(object)); err != nil {
			return err
		}
	}
	change, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	text, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	if operations, notList := jsonpatch.DecodePatch(change); notList == nil {
		text, err = operations.Apply(text)
	} else {
		text, err = jsonpatch.MergePatch(text, change)
	}
	if err != nil {
		return err
	}
	return manifest.UnmarshalJSON(text)
}
