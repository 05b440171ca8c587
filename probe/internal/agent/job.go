package agent

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

const (
	// DefaultImage is small, has a shell, and exists for every architecture.
	DefaultImage = "busybox:1.37"
	// DefaultStartTimeout is how long a new node may need to take a pod, by the cluster autoscaler's FAQ.
	DefaultStartTimeout = 5 * time.Minute

	container = "agent"
	folder    = "/rollprobe"
	// launcher is a script that starts rollprobe. The pod waits for it, so the prober writes it last.
	launcher  = folder + "/run"
	runLabel  = "rollprobe/agent"
	nobody    = 65534
	copyLimit = 5 * time.Minute
)

type Spec struct {
	Count               int
	Image               string
	Labels, Annotations map[string]string
	NodeSelector        map[string]string
	Tolerations         []core.Toleration
	ServiceAccount      string
	PullSecrets         []string
	// Requests and Limits replace the default for each resource that they name.
	Requests, Limits core.ResourceList
	// Architectures, if any, are those for which there is a program to copy in.
	Architectures []string
	// StartTimeout bounds scheduling and pulling.
	StartTimeout time.Duration
	// Binary is a Linux build of rollprobe to copy in. If it is empty, findProgram looks for one.
	Binary string
	// Rate is for all agents together, and Lifetime the longest that the run can take.
	Rate     float64
	Lifetime time.Duration
}

func (s Spec) podLabels(run string) labels.Set {
	return labels.Merge(s.Labels, labels.Set{cluster.ManagedBy: "rollprobe", runLabel: run})
}

// Avoids fails if one of services would select the agent, and so send it traffic.
func (s Spec) Avoids(services []core.Service) error {
	for _, service := range services {
		selector := labels.SelectorFromSet(service.Spec.Selector)
		if !selector.Empty() && selector.Matches(s.podLabels("")) {
			return fmt.Errorf("service/%s would send traffic to the agent, as it selects %s: change --agent-label",
				service.Name, selector)
		}
	}
	return nil
}

// job is a Job, not a bare pod, because Kubernetes deletes a finished Job by itself.
// With shell, the pod waits for the program to be copied in. Without, the image must hold it.
func (s Spec) job(run string, shell bool) *batch.Job {
	command := []string{"rollprobe", "agent", "serve"}
	if shell {
		// The file "copying" shows that a copy is under way, and extends the wait.
		command = []string{"sh", "-c", fmt.Sprintf(`trap exit TERM; n=0; until test -e %[1]s; do
	n=$((n + 1))
	if test -e %[2]s/copying; then limit=%[3]d; else limit=%[4]d; fi
	test $n -lt $limit || exit 0
	sleep 0.2 2>/dev/null || { sleep 1; n=$((n + 4)); }
done; exec sh %[1]s agent serve`, launcher, folder, 5*int(copyLimit.Seconds()), 5*int(s.StartTimeout.Seconds()+1))}
	}
	pod := RestrictedPod(core.Container{
		Name: container, Image: cmp.Or(s.Image, DefaultImage), Command: command,
		// A copied program may lack the C library's resolver.
		Env:                      []core.EnvVar{{Name: "GODEBUG", Value: "netdns=go"}},
		VolumeMounts:             []core.VolumeMount{{Name: "program", MountPath: folder}},
		TerminationMessagePolicy: core.TerminationMessageFallbackToLogsOnError,
	}, s.Rate/float64(s.Count))
	pod.Volumes = []core.Volume{{Name: "program", VolumeSource: core.VolumeSource{EmptyDir: &core.EmptyDirVolumeSource{}}}}
	pod.TerminationGracePeriodSeconds, pod.AutomountServiceAccountToken = new(int64(1)), new(false)
	pod.ServiceAccountName, pod.Tolerations = s.ServiceAccount, s.Tolerations
	pod.TopologySpreadConstraints = []core.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: core.LabelHostname, WhenUnsatisfiable: core.DoNotSchedule,
		NodeTaintsPolicy: new(core.NodeInclusionPolicyHonor),
		LabelSelector:    &meta.LabelSelector{MatchLabels: map[string]string{runLabel: run}},
	}}
	maps.Copy(pod.NodeSelector, s.NodeSelector)
	pod.Affinity = s.affinity()
	s.setResources(&pod.Containers[0].Resources)
	for _, name := range s.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, core.LocalObjectReference{Name: name})
	}
	return &batch.Job{
		ObjectMeta: meta.ObjectMeta{Name: "rollprobe-agent-" + run, Labels: s.podLabels(run)},
		Spec: batch.JobSpec{
			Parallelism: new(int32(s.Count)), Completions: new(int32(s.Count)), BackoffLimit: new(int32(0)),
			TTLSecondsAfterFinished: new(int32(5)), // long enough to read why it failed
			ActiveDeadlineSeconds:   new(int64((s.StartTimeout + copyLimit + s.Lifetime).Seconds())),
			Template: core.PodTemplateSpec{
				ObjectMeta: meta.ObjectMeta{Labels: s.podLabels(run), Annotations: s.Annotations}, Spec: pod,
			},
		},
	}
}

// setResources applies the user's values, and adjusts a default where a request would exceed its limit.
func (s Spec) setResources(r *core.ResourceRequirements) {
	maps.Copy(r.Requests, s.Requests)
	maps.Copy(r.Limits, s.Limits)
	for name, limit := range r.Limits {
		_, requestGiven := s.Requests[name]
		_, limitGiven := s.Limits[name]
		switch request := r.Requests[name]; {
		case request.Cmp(limit) <= 0:
		case !requestGiven:
			r.Requests[name] = limit
		case !limitGiven:
			r.Limits[name] = request
		}
	}
}

// RestrictedPod runs main once, within the restricted Pod Security level, with resources for a rate.
// It names no user, as OpenShift's default policy refuses any but its own choice.
func RestrictedPod(main core.Container, rate float64) core.PodSpec {
	// A request costs about 100 µs. There is no CPU limit: throttling would spoil the timing.
	main.Resources = core.ResourceRequirements{
		Requests: core.ResourceList{
			core.ResourceCPU:    *resource.NewMilliQuantity(50+int64(rate/10), resource.DecimalSI),
			core.ResourceMemory: resource.MustParse("128Mi"),
		},
		Limits: core.ResourceList{core.ResourceMemory: resource.MustParse("512Mi")},
	}
	main.SecurityContext = &core.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &core.Capabilities{Drop: []core.Capability{"ALL"}},
	}
	return core.PodSpec{
		Containers: []core.Container{main}, RestartPolicy: core.RestartPolicyNever, EnableServiceLinks: new(false),
		NodeSelector: map[string]string{core.LabelOSStable: "linux"},
		SecurityContext: &core.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault},
		},
	}
}

// affinity keeps the agent on nodes that a build exists for. It is only a preference with a custom image, which may have its own.
func (s Spec) affinity() *core.Affinity {
	if len(s.Architectures) == 0 {
		return nil
	}
	term := core.NodeSelectorTerm{MatchExpressions: []core.NodeSelectorRequirement{
		{Key: core.LabelArchStable, Operator: core.NodeSelectorOpIn, Values: s.Architectures},
	}}
	nodes := &core.NodeAffinity{}
	if s.Binary == "" && s.Image != "" && s.Image != DefaultImage {
		nodes.PreferredDuringSchedulingIgnoredDuringExecution = []core.PreferredSchedulingTerm{{Weight: 100, Preference: term}}
	} else {
		nodes.RequiredDuringSchedulingIgnoredDuringExecution = &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{term}}
	}
	return &core.Affinity{NodeAffinity: nodes}
}
