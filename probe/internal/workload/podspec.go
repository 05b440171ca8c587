package workload

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// DescribePod keeps the parts of a spec that affect starting and stopping, and nothing that could hold a secret.
func DescribePod(spec *core.PodSpec, targetPort intstr.IntOrString) *recording.PodSpec {
	described := &recording.PodSpec{Grace: core.DefaultTerminationGracePeriodSeconds * time.Second}
	if spec.TerminationGracePeriodSeconds != nil {
		described.Grace = seconds(*spec.TerminationGracePeriodSeconds)
	}
	add := func(container *core.Container, sidecar bool) {
		described.Port = cmp.Or(described.Port, portNumber(container, targetPort))
		described.Containers = append(described.Containers, describeContainer(container, sidecar))
		for _, port := range container.Ports {
			described.HostPort = cmp.Or(described.HostPort, int(port.HostPort))
		}
	}
	for _, gate := range spec.ReadinessGates {
		described.Gates = append(described.Gates, string(gate.ConditionType))
	}
	for _, volume := range spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && !claim.ReadOnly {
			described.Claims = append(described.Claims, claim.ClaimName)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i], false)
	}
	for i, container := range spec.InitContainers {
		if container.RestartPolicy != nil && *container.RestartPolicy == core.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i], true)
		}
	}
	return described
}

func describeContainer(container *core.Container, sidecar bool) recording.ContainerSpec {
	described := recording.ContainerSpec{
		Name: container.Name, Image: container.Image, Sidecar: sidecar,
		Readiness: describeProbe(container, container.ReadinessProbe),
		Liveness:  describeProbe(container, container.LivenessProbe),
		Startup:   describeProbe(container, container.StartupProbe),
	}
	if len(container.Command) > 0 {
		described.Program = redact.Program(container.Command[0])
	}
	for _, port := range container.Ports {
		if cmp.Or(port.Protocol, core.ProtocolTCP) == core.ProtocolTCP {
			described.Ports = append(described.Ports, int(port.ContainerPort))
		}
	}
	for _, variable := range container.Env {
		if stopSetting.MatchString(variable.Name) {
			described.Variables = append(described.Variables, variable.Name)
		}
	}
	if container.Lifecycle != nil && container.Lifecycle.PreStop != nil {
		described.PreStop = describeHook(container.Lifecycle.PreStop)
	}
	return described
}

// stopSetting matches the variables that a patch may set, so that it overwrites none.
var stopSetting = regexp.MustCompile(`^(?:GUNICORN_CMD_ARGS|UWSGI_HOOK_\w+|(?:SERVER|DOTNET)_SHUTDOWN\w*)$`)

// leadingSleep matches a command that sleeps first, by itself or through a shell.
var leadingSleep = regexp.MustCompile(
	`(?s)^(?:\S*sh -\w*c )?\s*(?:\S*busybox )?(?:\S*/)?sleep (\d+(?:\.\d+)?)s?[ \t]*(?:$|(?:;|&&|\n)\s*(.*))`)

func describeHook(handler *core.LifecycleHandler) *recording.Hook {
	switch {
	case handler.Sleep != nil:
		return &recording.Hook{Kind: "sleep", Sleep: seconds(handler.Sleep.Seconds)}
	case handler.Exec == nil:
		return &recording.Hook{Kind: "http", DoesMore: true}
	}
	command := strings.Join(handler.Exec.Command, " ")
	hook := &recording.Hook{Kind: "exec", DoesMore: true, OnlyStops: onlyStops(command)}
	if match := leadingSleep.FindStringSubmatch(command); match != nil {
		length, _ := strconv.ParseFloat(match[1], 64)
		hook.Sleep, hook.DoesMore = time.Duration(length*float64(time.Second)), match[2] != ""
	}
	return hook
}

var (
	stepSeparator = regexp.MustCompile("^\\S*sh -\\w*c |[;|\n`]+|&&|\\$\\(")
	stopStep      = regexp.MustCompile(`^(?:\S*/)?(?:kill|killall|pkill|nginx .*-s (?:quit|stop)|(?:apache2?ctl|apache2|httpd) .*\bstop)\b`)
	waitStep      = regexp.MustCompile(`^(?:(?:while|until|do) )?(?:\S*/)?(?:sleep|kill -0|killall -0|pgrep|pidof|grep|cut|true|done|\[)(?: |$)`)
)

// onlyStops reports whether a command signals a server, and does nothing else but wait.
func onlyStops(command string) (stops bool) {
	for _, step := range stepSeparator.Split(command, -1) {
		switch step = strings.TrimSpace(step); {
		case step == "", waitStep.MatchString(step):
		case stopStep.MatchString(step):
			stops = true
		default:
			return false
		}
	}
	return stops
}

func describeProbe(container *core.Container, probe *core.Probe) *recording.Probe {
	if probe == nil {
		return nil
	}
	described := &recording.Probe{
		Kind: "exec", Delay: seconds(int64(probe.InitialDelaySeconds)),
		Period: seconds(int64(cmp.Or(probe.PeriodSeconds, 10))), Failures: int(cmp.Or(probe.FailureThreshold, 3)),
	}
	switch {
	case probe.TCPSocket != nil:
		described.Kind, described.Port = "tcp", portNumber(container, probe.TCPSocket.Port)
	case probe.HTTPGet != nil:
		described.Kind, described.Port = "http", portNumber(container, probe.HTTPGet.Port)
		described.Path, _, _ = strings.Cut(probe.HTTPGet.Path, "?")
	case probe.GRPC != nil:
		described.Kind, described.Port = "grpc", int(probe.GRPC.Port)
	}
	return described
}

func portNumber(container *core.Container, port intstr.IntOrString) int {
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return int(declared.ContainerPort)
		}
	}
	return int(port.IntVal)
}

func seconds(count int64) time.Duration { return time.Duration(count) * time.Second }

// PodCondition returns one of a pod's conditions, which is zero if the pod does not have it.
func PodCondition(object *core.Pod, kind core.PodConditionType) core.PodCondition {
	for _, condition := range object.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return core.PodCondition{}
}
