package workload

import (
	apps "k8s.io/api/apps/v1"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var daemonSet = Kind{
	Name:          "DaemonSet",
	Short:         "ds",
	Resource:      apps.SchemeGroupVersion.WithResource("daemonsets"),
	RevisionLabel: apps.ControllerRevisionHashLabelKey,
	strategy:      recording.Kind{Strategy: "updateStrategy", Limits: "rollingUpdate", Type: "RollingUpdate"},
	read: func(o object, s *State) {
		s.Revision = o.text("metadata", "annotations", apps.DeprecatedTemplateGeneration)
		s.Desired = o.number("status", "desiredNumberScheduled")
		s.Updated = o.number("status", "updatedNumberScheduled")
		s.Available = o.number("status", "numberAvailable")
		s.Complete = s.Updated >= s.Desired && s.Available >= s.Desired
		if s.Strategy == string(apps.OnDeleteDaemonSetStrategyType) {
			s.Blocked = blockedByOnDelete
		}
	},
}
