package advice

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

type object = map[string]any

func podPatch(spec object) object { return object{"spec": object{"template": object{"spec": spec}}} }

// addContainer adds one container's changed fields to the patch of a pod's spec, and returns that patch.
func addContainer(spec object, container recording.ContainerSpec, fields object) object {
	key := "containers"
	if container.Sidecar {
		key = "initContainers"
	}
	fields["name"] = container.Name
	list, _ := spec[key].([]any)
	spec[key] = append(list, fields)
	return spec
}

// leaveOutInjected removes from a fix the containers that are not in the pod template. A patch that named one would
// add it with no image, which the API server refuses.
func (f *Fix) leaveOutInjected(inTemplate []string) {
	if len(inTemplate) == 0 {
		return // the template is another object's, or was not recorded
	}
	injected := map[string]bool{}
	isInjected := func(name string) bool {
		if !slices.Contains(inTemplate, name) {
			injected[name] = true
		}
		return injected[name]
	}
	maps.DeleteFunc(f.Sleeps, func(name string, _ int) bool { return isInjected(name) })

	spec, _ := f.Patch["spec"].(object)
	template, _ := spec["template"].(object)
	pod, _ := template["spec"].(object)
	named, kept := 0, 0
	for _, key := range []string{"containers", "initContainers"} {
		list, _ := pod[key].([]any)
		named += len(list)
		list = slices.DeleteFunc(list, func(container any) bool { return isInjected(container.(object)["name"].(string)) })
		if delete(pod, key); len(list) > 0 {
			pod[key], kept = list, kept+len(list)
		}
	}
	if named > 0 && kept == 0 {
		f.Patch = nil
	}
	if len(injected) > 0 {
		f.Text += fmt.Sprintf(" No patch of the workload can change a container that is injected into its pods (%s): "+
			"make that part of the change in the injector's settings.", words.List(slices.Sorted(maps.Keys(injected)), 3))
	}
}
