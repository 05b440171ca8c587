package workload

import (
	apps "k8s.io/api/apps/v1"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var deployment = Kind{
	Name:          "Deployment",
	Short:         "deploy",
	Resource:      apps.SchemeGroupVersion.WithResource("deployments"),
	RevisionLabel: apps.DefaultDeploymentUniqueLabelKey,
	strategy:      recording.Kind{Strategy: "strategy", Limits: "rollingUpdate", Type: "RollingUpdate"},
	ownerKind:     "ReplicaSet",
	read: func(o object, s *State) {
		s.Revision = o.text("metadata", "annotations", "deployment.kubernetes.io/revision")
	},
}
