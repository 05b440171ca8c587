package advice

import (
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/cause"
)

func (a advisor) noEndpoints(f *cause.Finding) Fix {
	if f.Variant == cause.Deleted {
		return textf("Update it in place instead of deleting it: no rollout strategy applies to a deletion.")
	}
	return a.keepCapacity("so that an old pod stops only once a new one is ready")
}

func (a advisor) overload(*cause.Finding) Fix {
	return a.keepCapacity("so that the rollout never has fewer pods than the load needs")
}

// keepCapacity advises a rollout that keeps every replica available.
func (a advisor) keepCapacity(purpose string) Fix {
	status, kind := a.After, a.Workload.DescribeKind()
	limits := object{"maxUnavailable": 0}
	if surge := strings.TrimSuffix(status.MaxSurge, "%"); surge == "" || surge == "0" {
		limits["maxSurge"] = 1
	}
	fix := textf("Roll with maxUnavailable 0 and a maxSurge of 1 or more, %s.", purpose)
	switch {
	case kind.NoSurge:
		fix = textf("A %s stops a pod before it starts its successor, so it needs a spare one: run %d replicas.", a.Workload.Kind, status.Desired+1)
		fix.Patch = object{"spec": object{"replicas": status.Desired + 1}}
	case strings.TrimSuffix(status.MaxUnavailable, "%") == "0":
		fix = textf("maxUnavailable is already 0, so pods left the Service for another reason: look for failing readiness " +
			"probes and evictions, and for a Service selector that the new pods do not match.")
	case kind.Type != "":
		strategy := object{"type": kind.Type, kind.Limits: limits}
		if kind.Excludes != "" {
			strategy[kind.Excludes] = nil
		}
		fix.Patch = object{"spec": object{kind.Strategy: strategy}}
	// Where the field itself chooses the strategy, adding it beside another would be invalid, so it must be the one in use.
	case kind.Limits != "" && strings.EqualFold(kind.Limits, status.Strategy):
		fix.Patch = object{"spec": object{kind.Strategy: object{kind.Limits: limits}}}
	}
	return fix
}
