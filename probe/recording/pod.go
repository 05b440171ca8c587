package recording

import (
	"slices"
	"time"
)

// Pod is the state of one of the workload's pods.
type Pod struct {
	UID      string   `json:"uid"`
	Name     string   `json:"name"`
	Revision string   `json:"revision,omitempty"`
	Node     string   `json:"node,omitempty"`
	IPs      []string `json:"ips,omitempty"`
	Ready    bool     `json:"ready,omitempty"`
	Deleting bool     `json:"deleting,omitempty"`
	// Evicted is set when something other than the rollout is known to have stopped it.
	Evicted bool `json:"evicted,omitempty"`
	Gone    bool `json:"gone,omitempty"`
	// Grace is the grace period that its deletion was first given.
	Grace      time.Duration    `json:"grace,omitempty"`
	Containers []ContainerState `json:"containers,omitempty"`
	// Spec comes with the first fact about a pod only.
	Spec *PodSpec `json:"spec,omitempty"`
}

// ContainerState is the state of one container.
type ContainerState struct {
	Name     string `json:"name"`
	Running  bool   `json:"running,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
	// Waiting is the kubelet's reason for not running it yet.
	Waiting string `json:"waiting,omitempty"`
	// Exit is set when the container has stopped. LastExit is from before its latest restart.
	Exit     *Exit `json:"exit,omitempty"`
	LastExit *Exit `json:"lastExit,omitempty"`
}

// Exit is how a container ended.
type Exit struct {
	Code   int    `json:"code"`
	Reason string `json:"reason,omitempty"`
}

// PodSpec is the part of a pod's spec that affects starting and stopping.
type PodSpec struct {
	Grace time.Duration `json:"grace"`
	// Port is the pod's port that the Service sends traffic to, or 0 when it is not known.
	Port       int             `json:"port,omitempty"`
	Containers []ContainerSpec `json:"containers"`
	// Gates are the condition types of its readiness gates.
	Gates []string `json:"gates,omitempty"`
	// Claims names the PersistentVolumeClaims that it may write to.
	Claims []string `json:"claims,omitempty"`
	// HostPort is a port that it takes on its node, or 0.
	HostPort int `json:"hostPort,omitempty"`
}

// Server returns the container that takes the Service's traffic, or else the first.
func (s PodSpec) Server() ContainerSpec {
	for _, c := range s.Containers {
		if slices.Contains(c.Ports, s.Port) || c.Readiness != nil && c.Readiness.Port == s.Port && s.Port != 0 {
			return c
		}
	}
	if len(s.Containers) == 0 {
		return ContainerSpec{}
	}
	return s.Containers[0]
}

// ContainerSpec describes a container that runs for the life of the pod.
type ContainerSpec struct {
	Name  string `json:"name"`
	Image string `json:"image,omitempty"`
	// Program is the base name of its command, without arguments.
	Program string `json:"program,omitempty"`
	Ports   []int  `json:"ports,omitempty"`
	// Variables names those of its environment variables that may set how a server stops.
	Variables []string `json:"variables,omitempty"`
	// Sidecar marks a native sidecar, which is signalled after the other containers have stopped.
	Sidecar   bool   `json:"sidecar,omitempty"`
	PreStop   *Hook  `json:"preStop,omitempty"`
	Readiness *Probe `json:"readiness,omitempty"`
	Liveness  *Probe `json:"liveness,omitempty"`
	Startup   *Probe `json:"startup,omitempty"`
}

// Sleep is how long the container's preStop hook is known to sleep, up to a day.
func (c ContainerSpec) Sleep() time.Duration {
	if c.PreStop == nil {
		return 0
	}
	return min(max(0, c.PreStop.Sleep), 24*time.Hour)
}

// Hook is a lifecycle hook.
type Hook struct {
	// Kind is sleep, exec or http.
	Kind string `json:"kind"`
	// Sleep is how long it is known to sleep first.
	Sleep time.Duration `json:"sleep,omitempty"`
	// DoesMore is set when the hook does more than sleep, so that its duration is not known.
	DoesMore bool `json:"doesMore,omitempty"`
	// OnlyStops is set when all that it does more is to signal the server and wait.
	OnlyStops bool `json:"onlyStops,omitempty"`
}

// Probe is one of the kubelet's probes.
type Probe struct {
	// Kind is tcp, http, grpc or exec.
	Kind string `json:"kind"`
	Port int    `json:"port,omitempty"`
	// Path is that of an http probe, with no query.
	Path     string        `json:"path,omitempty"`
	Delay    time.Duration `json:"delay,omitempty"`
	Period   time.Duration `json:"period"`
	Failures int           `json:"failures"`
}
