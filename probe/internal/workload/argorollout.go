package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var argoRollout = Kind{
	Name:          "Rollout",
	Short:         "ro",
	Resource:      schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"},
	Custom:        true,
	RevisionLabel: "rollouts-pod-template-hash",
	strategy:      recording.Kind{Strategy: "strategy", Limits: "canary"},
	ownerKind:     "ReplicaSet",
	selector: func(o object) (labels.Selector, error) {
		if o.child("spec", "selector") == nil && o.text("status", "selector") != "" {
			return labels.Parse(o.text("status", "selector"))
		}
		return labelSelector(o)
	},
	read: readArgoRollout,
}

func readArgoRollout(o object, s *State) {
	canary := o.child("spec", "strategy", "canary")
	if s.Strategy = "Canary"; canary == nil {
		s.readStrategy("BlueGreen", o.child("spec", "strategy", "blueGreen"))
	}
	s.Revision = o.text("status", "currentPodHash")
	s.Identity += o.text("spec", "restartAt")
	if source := o.text("spec", "workloadRef", "name"); source != "" {
		s.Identity = s.Revision + o.text("spec", "restartAt")
		s.Blocked = fmt.Sprintf("takes its template from %s: pass a command that changes that to --exec", source)
	}
	s.Complete = s.Complete && o.text("status", "phase") == "Healthy"
	s.Paused = s.Paused || len(o.list("status", "pauseConditions")) > 0

	steps, index := canary.list("steps"), o.number("status", "currentStepIndex")
	if o.text("status", "currentStepIndex") != "" && index >= 0 && index < len(steps) && !s.Complete {
		s.Step = fmt.Sprintf("%d/%d %s", index+1, len(steps), describeStep(steps[index]))
		s.WillResume = steps[index].text("pause", "duration") != "" || steps[index]["analysis"] != nil ||
			steps[index]["experiment"] != nil
	}
	s.WillResume = s.WillResume || s.Paused && o.number("spec", "strategy", "blueGreen", "autoPromotionSeconds") > 0
	if o.text("status", "abort") == "true" {
		s.Problem, s.Message, s.GaveUp = recording.Aborted, o.text("status", "message"), true
	}
}

func describeStep(step object) string {
	action := strings.Join(slices.Sorted(maps.Keys(step)), " ")
	return strings.TrimSpace(action + " " + step.text("setWeight") + step.text("pause", "duration"))
}
