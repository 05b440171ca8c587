package cause

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

// leaveOutInjected takes the containers that the template lacks out of a fix. A patch that named one would
// add it with no image, which the API server refuses.
func (in *inquiry) leaveOutInjected(f *Finding) {
	own := in.After.Containers
	if len(own) == 0 {
		return // the template is another object's, or was not recorded
	}
	injected := map[string]bool{}
	isInjected := func(name string) bool {
		if !slices.Contains(own, name) {
			injected[name] = true
		}
		return injected[name]
	}
	maps.DeleteFunc(f.Sleeps, func(name string, _ time.Duration) bool { return isInjected(name) })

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
		f.Fix += fmt.Sprintf(" No patch of the workload can change a container that is injected into its pods (%s): "+
			"make that part of the change in the injector's settings.", words.List(slices.Sorted(maps.Keys(injected)), 3))
	}
}
