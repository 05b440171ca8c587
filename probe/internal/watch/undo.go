package watch

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

type template struct {
	// since is zero for the template at the start of the watch.
	since    time.Time
	content  string
	images   map[string]string
	complete bool
}

// Undo is the return to an earlier pod template.
type Undo struct {
	At time.Time
	// Image is set when only this image came back, as by OpenShift's image trigger.
	Image string
	// AfterComplete is set when the change had been rolled out in full first.
	AfterComplete bool
}

func (w *Watcher) rememberTemplate(state workload.State) {
	const kept = 32
	if len(w.templates) == 0 || w.templates[len(w.templates)-1].content != state.PodTemplate {
		next := template{since: w.changedAt, content: state.PodTemplate, images: map[string]string{}}
		for i, image := range state.Images {
			next.images[state.Containers[i]] = image
		}
		w.templates = append(w.templates[max(0, len(w.templates)-kept):], next)
	}
	latest := &w.templates[len(w.templates)-1]
	latest.complete = latest.complete || state.Complete
}

// findUndo reports whether the first change since start has been taken back, in whole or for one image.
func findUndo(templates []template, start time.Time) *Undo {
	first := slices.IndexFunc(templates, func(t template) bool { return !t.since.IsZero() && !t.since.Before(start) })
	if first < 1 || first == len(templates)-1 {
		return nil
	}
	before, change, latest := templates[first-1], templates[first], templates[len(templates)-1]
	undo := &Undo{At: latest.since, AfterComplete: change.complete}
	if latest.content == before.content {
		return undo
	}
	for container, image := range before.images {
		if changed, kept := change.images[container]; kept && changed != image && latest.images[container] == image {
			undo.Image = max(undo.Image, image)
		}
	}
	if undo.Image == "" {
		return nil
	}
	return undo
}
