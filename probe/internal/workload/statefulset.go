package workload

import (
	"fmt"
	"strconv"

	apps "k8s.io/api/apps/v1"
)

const onDeleteHold = "has the OnDelete strategy, so a change does not roll it: " +
	"use RollingUpdate, or pass a command that deletes its pods to --exec"

var statefulSet = Kind{
	Name:          "StatefulSet",
	Short:         "sts",
	Resource:      apps.SchemeGroupVersion.WithResource("statefulsets"),
	RevisionLabel: apps.ControllerRevisionHashLabelKey,
	read: func(o object, s *State) {
		strategy := o.child("spec", "updateStrategy")
		partition := strategy.number("rollingUpdate", "partition")
		s.readStrategy(strategy.text("type"), strategy.child("rollingUpdate"))
		s.Revision, s.Release = o.text("status", "updateRevision"), strconv.Itoa(partition)
		s.Complete = s.Updated >= s.Desired-partition && s.Available >= s.Desired &&
			o.number("status", "replicas") == s.Desired
		switch {
		case s.Strategy == string(apps.OnDeleteStatefulSetStrategyType):
			s.Hold = onDeleteHold
		case partition >= s.Desired:
			s.Hold = fmt.Sprintf("has partition %d, which leaves no pod to roll: lower it with --patch", partition)
		}
	},
}
