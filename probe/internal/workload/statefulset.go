package workload

import (
	"fmt"
	"strconv"

	apps "k8s.io/api/apps/v1"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const blockedByOnDelete = "has the OnDelete strategy, so a change does not roll it: " +
	"use RollingUpdate, or pass a command that deletes its pods to --exec"

var statefulSet = Kind{
	Name:          "StatefulSet",
	Short:         "sts",
	Resource:      apps.SchemeGroupVersion.WithResource("statefulsets"),
	RevisionLabel: apps.ControllerRevisionHashLabelKey,
	AfterRollback: "A StatefulSet does not replace a pod that never became ready: delete that pod.",
	strategy:      recording.Kind{Strategy: "updateStrategy", Limits: "rollingUpdate", Type: "RollingUpdate", NoSurge: true},
	read: func(o object, s *State) {
		partition := o.number("spec", "updateStrategy", "rollingUpdate", "partition")
		s.Revision, s.Gate = o.text("status", "updateRevision"), strconv.Itoa(partition)
		s.Complete = s.Updated >= s.Desired-partition && s.Available >= s.Desired &&
			o.number("status", "replicas") == s.Desired
		switch {
		case s.Strategy == string(apps.OnDeleteStatefulSetStrategyType):
			s.Blocked = blockedByOnDelete
		case partition >= s.Desired:
			s.Blocked = fmt.Sprintf("has partition %d, which leaves no pod to roll: lower it with --patch", partition)
		}
	},
}
