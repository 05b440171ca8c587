package workload

import apps "k8s.io/api/apps/v1"

var deployment = Kind{
	Name:          "Deployment",
	Short:         "deploy",
	Resource:      apps.SchemeGroupVersion.WithResource("deployments"),
	RevisionLabel: apps.DefaultDeploymentUniqueLabelKey,
	ownerKind:     "ReplicaSet",
	read: func(o object, s *State) {
		s.Revision = o.text("metadata", "annotations", "deployment.kubernetes.io/revision")
		s.readStrategy(o.text("spec", "strategy", "type"), o.child("spec", "strategy", "rollingUpdate"))
	},
}
