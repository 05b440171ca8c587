package advice

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// This file has the fixes for a release that left too few pods in use.

// keepCapacity advises a rollout that keeps every replica available.
func (a advisor) keepCapacity(f *cause.Finding) Fix {
	if cut, scaledDown := a.ScaledDown(); f.Variant == cause.ScaledDown || scaledDown && cut.Count == 0 {
		return a.keepReplicas(cut)
	}
	purpose := "so that an old pod stops only once a new one is ready"
	if f.Cause == "overload" {
		purpose = "so that the rollout never has fewer pods than the load needs"
	}
	status, kind := a.After, a.Workload.DescribeKind()
	limits := object{"maxUnavailable": 0}
	if surge := strings.TrimSuffix(status.MaxSurge, "%"); surge == "" || surge == "0" {
		limits["maxSurge"] = 1
	}
	fix := textf("Roll with maxUnavailable 0 and a maxSurge of 1 or more, %s.", purpose)
	switch {
	case kind.NoSurge:
		fix = textf("A %s stops a pod before it starts its successor, so it needs a spare one: run %d replicas.", a.Workload.Kind, status.Desired+1)
		fix.change.rest = object{"spec": object{"replicas": status.Desired + 1}}
	case a.allowsNoneUnavailable():
		return textf("The strategy already lets no pod be unavailable, so pods left the Service for another reason: look for failing " +
			"readiness probes, evictions, and a command that deletes pods.")
	case kind.Type != "":
		strategy := object{"type": kind.Type, kind.Limits: limits}
		if kind.Excludes != "" {
			strategy[kind.Excludes] = nil
		}
		fix.change.rest = object{"spec": object{kind.Strategy: strategy}}
	// Where the field itself chooses the strategy, adding it beside another would be invalid, so it must be the one in use.
	case kind.Limits != "" && strings.EqualFold(kind.Limits, status.Strategy):
		fix.change.rest = object{"spec": object{kind.Strategy: object{kind.Limits: limits}}}
	}
	if len(a.Pods) > 0 {
		a.warnOfPrice(&fix)
		a.preventRace(&fix)
	}
	return fix
}

// allowsNoneUnavailable rounds a percentage down as a Deployment does, and up as a DaemonSet does.
func (a advisor) allowsNoneUnavailable() bool {
	number, isPercent := strings.CutSuffix(a.After.MaxUnavailable, "%")
	count, err := strconv.Atoi(number)
	if isPercent && a.Workload.Kind != "DaemonSet" {
		count = count * a.After.Desired / 100
	}
	// With no surge either, the controller allows one.
	return err == nil && count == 0 && strings.TrimSuffix(a.After.MaxSurge, "%") != "0"
}

func (a advisor) warnOfPrice(fix *Fix) {
	spec := a.newest().Spec
	switch {
	case a.Workload.DescribeKind().NoSurge:
	case len(spec.Claims) > 0:
		fix.addf("Beware: old and new pods will then use the volume %s at once. If it is ReadWriteOnce, a new pod on another node "+
			"never starts, and two writers may damage its data.", words.List(spec.Claims, 2))
	case a.After.Strategy == "Recreate":
		fix.addf("Beware: two versions will then run at once, which Recreate may be there to prevent.")
	}
	if spec.HostPort != 0 && !a.Workload.DescribeKind().NoSurge {
		fix.addf("Beware: a surge pod cannot share host port %d, so it needs a node that has none of these pods.", spec.HostPort)
	}
}

// preventRace adds a sleep to the run's patch if pods stop at once, as an outage hides the race that would come next.
func (a advisor) preventRace(fix *Fix) {
	i := slices.IndexFunc(a.Pods, func(pod *timeline.Pod) bool {
		return pod.Old && pod.Stopped.From < pod.Deleted.To+path.UsualLag/2 && pod.Server().PreStop == nil
	})
	if i >= 0 && a.newest().Server().PreStop == nil && !a.RoutesToUnreadyPods() {
		fix.next = change{pod: a.Pods[i], sleep: sleepFor(time.Second)}
		fix.addf("The pods also need a preStop sleep, as they stop accepting at once.")
	}
}

func (a advisor) keepReplicas(cut timeline.Step) Fix {
	fix := textf("Leave replicas out of the manifest that is released, or set it to %d or more: applying replicas: %d scales down at once, "+
		"whatever the strategy allows.", a.Before.Desired, cut.Count)
	if len(a.Autoscalers) > 0 {
		fix.addf("The count is for horizontalpodautoscaler/%s to set.", a.Autoscalers[0].Name)
	}
	fix.addf("Take it out of the last applied configuration too ('kubectl apply edit-last-applied'), or the next apply resets it to 1.")
	return fix
}

func (a advisor) trafficSwitch(*cause.Finding) Fix {
	keys := "any label that a release changes"
	if mismatch := a.Mismatch(); len(mismatch) > 0 {
		keys = words.List(mismatch, 3)
	}
	fix := textf("Take %s out of the selector of service/%s, in the cluster and in the manifest that is released, "+
		"so that it selects old and new pods alike.", keys, a.Workload.Service)
	a.preventRace(&fix)
	return fix
}

func (a advisor) lateRegistration(f *cause.Finding) Fix {
	wait := sleepFor(max(f.Lag, a.After.MinReady))
	verb := "Set minReadySeconds to"
	if a.After.MinReady > 0 {
		verb = "Raise minReadySeconds from " + words.Duration(a.After.MinReady) + " to"
	}
	fix := textf("%s %d, so that old pods stay until the front uses the new ones. Each step of a rollout then takes that long.", verb, wholeSeconds(wait))
	fix.change.rest = object{"spec": object{"minReadySeconds": wholeSeconds(wait)}}
	switch had, has := a.Pods[0].Spec.Gates, a.newest().Spec.Gates; {
	case len(has) > 0:
	case len(had) > 0:
		fix.addf("Or restore the readiness gate %s, which the new pods lack.", words.List(had, 2))
	default:
		fix.addf("If the load balancer offers a pod readiness gate, that waits exactly as long as is needed.")
	}
	a.preventRace(&fix)
	return fix
}
