// Package tuning changes a workload's rollout settings for a while, and can always put them back.
package tuning

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apps "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

type Settings struct {
	// Sleeps are preStop sleeps in seconds, by container. An existing hook keeps its work, after the sleep. 0 removes a plain sleep.
	Sleeps map[string]int
	// Patches are strategic merge patches for the grace period, the strategy, minReadySeconds and readiness probes, applied in order.
	Patches []map[string]any
}

// RoomAfterSleep is how much of the grace period a longer sleep must leave for the shutdown.
const RoomAfterSleep = 5

// apply returns original with the settings. sleepAction says whether the cluster has that kind of hook.
func (s Settings) apply(original *unstructured.Unstructured, sleepAction bool) (*unstructured.Unstructured, error) {
	object := original.DeepCopy()
	for _, patch := range s.Patches {
		// Through JSON, so that its numbers have the types of a decoded object.
		text, err := json.Marshal(patch)
		if err != nil {
			return nil, err
		}
		parsed, err := objects.ParsePatch(text)
		if err == nil {
			err = objects.Patch(object, parsed)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, list := range containerLists {
		for _, container := range containers(object.Object, list) {
			name, _ := container["name"].(string)
			if seconds, set := s.Sleeps[name]; set {
				old, _, _ := unstructured.NestedMap(container, "lifecycle", "preStop")
				hook, err := withSleep(old, seconds, sleepAction)
				if err != nil {
					return nil, fmt.Errorf("container %s %w", name, err)
				}
				text, _ := json.Marshal(hook)
				if err := setField(object.Object, podSpec+list+separator+name+"|lifecycle|preStop", string(text)); err != nil {
					return nil, err
				}
			}
		}
	}
	return object, s.extendGrace(object, original)
}

// extendGrace lengthens a grace period that the sleeps would use up, unless the settings set one.
func (s Settings) extendGrace(object, original *unstructured.Unstructured) error {
	const path, byDefault = podSpec + "terminationGracePeriodSeconds", 30
	text := readFields(object.Object)[path]
	grace, unset := strconv.Atoi(text)
	if unset != nil {
		grace = byDefault
	}
	longest := slices.Max(append(slices.Collect(maps.Values(s.Sleeps)), 0))
	if longest == 0 || longest+RoomAfterSleep <= grace || text != readFields(original.Object)[path] {
		return nil
	}
	return setField(object.Object, path, strconv.Itoa(longest+RoomAfterSleep))
}

var (
	shell        = regexp.MustCompile(`(^|/)(ba|a|da)?sh$`)
	leadingSleep = regexp.MustCompile(`^\s*(?:\S*/)?sleep [\d.]+s?[ \t]*(?:$|;|&&|\n)\s*`)
)

// withSleep returns a hook that sleeps first, and then does whatever work the old one did.
func withSleep(old map[string]any, seconds int, sleepAction bool) (map[string]any, error) {
	command, _, _ := unstructured.NestedStringSlice(old, "exec", "command")
	script := len(command) >= 3 && shell.MatchString(command[0]) && strings.HasPrefix(command[1], "-") && strings.HasSuffix(command[1], "c")
	work := strings.Join(command, " ")
	if script {
		work = command[2]
	}
	work = leadingSleep.ReplaceAllString(work, "")
	exec := func(command ...string) map[string]any {
		return map[string]any{"exec": map[string]any{"command": command}}
	}

	switch sleep := "sleep " + strconv.Itoa(seconds); {
	case old["httpGet"] != nil || old["tcpSocket"] != nil:
		return nil, fmt.Errorf("has an HTTP preStop hook, and can have only one: make its handler wait %d s before it acts", seconds)
	case work != "" && script:
		return exec(slices.Concat(command[:2], []string{sleep + "; " + work}, command[3:])...), nil
	case work != "":
		return exec(append([]string{"sh", "-c", sleep + `; exec "$@"`, "preStop"}, command...)...), nil
	case seconds == 0:
		return nil, nil
	case sleepAction || old["sleep"] != nil:
		return map[string]any{"sleep": map[string]any{"seconds": seconds}}, nil
	}
	return exec("sleep", strconv.Itoa(seconds)), nil
}

// difference returns the strategic merge patch from one object's spec to another's.
func difference(from, to *unstructured.Unstructured) (map[string]any, error) {
	// The pod template has lists that merge by name. The rest of a spec is plain maps, in any kind.
	part := func(object *unstructured.Unstructured) (template, rest map[string]any) {
		rest, _, _ = unstructured.NestedMap(object.Object, "spec")
		template = map[string]any{"spec": map[string]any{"template": rest["template"]}}
		delete(rest, "template")
		return template, map[string]any{"spec": rest}
	}
	oldTemplate, oldRest := part(from)
	newTemplate, newRest := part(to)
	inTemplate, err := strategicpatch.CreateTwoWayMergeMapPatch(oldTemplate, newTemplate, apps.Deployment{})
	if err != nil {
		return nil, err
	}
	patch, err := objects.MergePatch(oldRest, newRest)
	if err != nil {
		return nil, err
	}
	if template, changed, _ := unstructured.NestedMap(inTemplate, "spec", "template"); changed {
		pod, _ := template["spec"].(map[string]any)
		maps.DeleteFunc(pod, func(key string, _ any) bool { return strings.HasPrefix(key, "$setElementOrder") })
		err = unstructured.SetNestedMap(patch, template, "spec", "template")
	}
	return patch, err
}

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
