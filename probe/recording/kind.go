package recording

// Kind is what must be known about a kind of workload to write a patch for it.
type Kind struct {
	APIVersion string `json:"apiVersion"`
	// maxSurge and maxUnavailable are under spec.<Strategy>.<Limits>.
	Strategy string `json:"strategy"`
	Limits   string `json:"limits"`
	// Type is the strategy's type that has those limits. It is empty where the Limits field itself chooses the strategy.
	Type string `json:"type,omitempty"`
	// Excludes is a field of the strategy that must be removed when Type is set.
	Excludes string `json:"excludes,omitempty"`
	// NoSurge is set when a pod always stops before its successor starts.
	NoSurge bool `json:"noSurge,omitempty"`
}

// earlyKinds serves the recordings that were made before a Workload described its kind. No kind is ever added.
var earlyKinds = map[string]Kind{
	"Deployment":       {"apps/v1", "strategy", "rollingUpdate", "RollingUpdate", "", false},
	"StatefulSet":      {"apps/v1", "updateStrategy", "rollingUpdate", "RollingUpdate", "", true},
	"DaemonSet":        {"apps/v1", "updateStrategy", "rollingUpdate", "RollingUpdate", "", false},
	"DeploymentConfig": {"apps.openshift.io/v1", "strategy", "rollingParams", "Rolling", "recreateParams", false},
	"Rollout":          {"argoproj.io/v1alpha1", "strategy", "canary", "", "", false},
}

// DescribeKind returns the description of w's kind, which is zero if there is none.
func (w *Workload) DescribeKind() Kind {
	switch {
	case w == nil:
		return Kind{}
	case w.KindInfo != Kind{}:
		return w.KindInfo
	}
	return earlyKinds[w.Kind]
}
