// Package tuning changes a workload's rollout settings for a while, and can always put them back.
package tuning

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// fields holds the settings that tuning may touch, as JSON by path. An unset one is "null".
// A path into a list of containers goes by the container's name.
type fields map[string]string

const (
	separator = "|"
	podSpec   = "spec|template|spec|"
	restarted = "spec|template|metadata|annotations|kubectl.kubernetes.io/restartedAt"
)

func containers(object map[string]any, list string) []map[string]any {
	items, _, _ := unstructured.NestedFieldNoCopy(object, "spec", "template", "spec", list)
	slice, _ := items.([]any)
	var found []map[string]any
	for _, item := range slice {
		if container, isObject := item.(map[string]any); isObject {
			found = append(found, container)
		}
	}
	return found
}

var containerLists = []string{"containers", "initContainers"}

// locate returns the object that path starts from, which is nil for a container that is not there.
func locate(object map[string]any, path string) (map[string]any, []string) {
	for _, list := range containerLists {
		if rest, inList := strings.CutPrefix(path, podSpec+list+separator); inList {
			name, field, _ := strings.Cut(rest, separator)
			for _, container := range containers(object, list) {
				if container["name"] == name {
					return container, strings.Split(field, separator)
				}
			}
			return nil, nil
		}
	}
	return object, strings.Split(path, separator)
}

func readFields(object map[string]any) fields {
	paths := []string{"spec|minReadySeconds", podSpec + "terminationGracePeriodSeconds", restarted}
	for _, kind := range workload.Kinds {
		limits := "spec|" + kind.Info().Strategy + separator + kind.Info().Limits
		paths = append(paths, limits+"|maxSurge", limits+"|maxUnavailable")
	}
	for _, list := range containerLists {
		for _, container := range containers(object, list) {
			name, _ := container["name"].(string)
			prefix := podSpec + list + separator + name + separator
			paths = append(paths, prefix+"lifecycle|preStop", prefix+"readinessProbe")
		}
	}
	read := fields{}
	for _, path := range paths {
		owner, rest := locate(object, path)
		value, _, _ := unstructured.NestedFieldNoCopy(owner, rest...)
		text, _ := json.Marshal(value) // it was decoded from JSON
		read[path] = string(text)
	}
	return read
}

func setField(object map[string]any, path, text string) error {
	owner, rest := locate(object, path)
	var value any
	if err := utiljson.Unmarshal([]byte(text), &value); err != nil || owner == nil {
		return err
	}
	if value != nil {
		return unstructured.SetNestedField(owner, value, rest...)
	}
	if _, there, _ := unstructured.NestedFieldNoCopy(owner, rest...); !there {
		return nil
	}
	// Parents that are left empty go too, as they would differ from the original. One that chooses the strategy must stay.
	for ; len(rest) > 0 && !choosesStrategy(rest[len(rest)-1]); rest = rest[:len(rest)-1] {
		unstructured.RemoveNestedField(owner, rest...)
		if parent, _, _ := unstructured.NestedMap(owner, rest[:len(rest)-1]...); len(parent) > 0 {
			break
		}
	}
	return nil
}

func choosesStrategy(field string) bool {
	return slices.ContainsFunc(workload.Kinds, func(k *workload.Kind) bool { return k.Info().Type == "" && k.Info().Limits == field })
}

// fingerprint changes when someone edits the spec. A restart, or an autoscaler's change of replicas, does not count.
func fingerprint(object *unstructured.Unstructured, autoscaled bool) string {
	stripped := map[string]any{"spec": runtime.DeepCopyJSONValue(object.Object["spec"])}
	_ = setField(stripped, restarted, `"at any time"`) // that is valid JSON
	if autoscaled {
		unstructured.RemoveNestedField(stripped, "spec", "replicas")
	}
	text, _ := json.Marshal(stripped)
	return string(object.GetUID()) + string(text)
}
