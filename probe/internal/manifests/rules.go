package manifests

import (
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// runRules cover the named workload, or all of them if none is named.
func runRules(in *plan.Inputs, tune bool) (r cluster.Rules) {
	kinds, names, records := workload.Kinds, []string(nil), []string(nil)
	if kind, name, err := workload.Parse(in.Options.Workload); err == nil {
		kinds, names, records = []*workload.Kind{kind}, []string{name}, []string{lock.Name(kind, name)}
	}
	for _, kind := range kinds {
		in.TriggerKind.Allow(kind, &r, names)
	}
	allowWatching(&r, "list")
	allowLeases(&r, records)
	if tune {
		r.Allow("create", "", "configmaps")
		r.Allow("get update delete", "", "configmaps", records...)
		r.Allow("list", "autoscaling", "horizontalpodautoscalers")
	}
	if in.Options.From == "cluster" {
		r.Allow("create delete", "batch", "jobs")
		r.Allow("get create", "", "pods/exec")
	}
	for _, source := range evidence.Sources {
		if source.Allow != nil {
			source.Allow(in.Options, &r)
		}
	}
	return r
}

// exporterRules cover every workload if one of workloads is empty.
func exporterRules(workloads []string, drills bool) (r cluster.Rules, err error) {
	names, everything := map[*workload.Kind][]string{}, slices.Contains(workloads, "")
	if everything {
		workloads = nil
	}
	var leases []string
	for _, reference := range slices.Compact(slices.Sorted(slices.Values(workloads))) {
		kind, name, err := workload.Parse(reference)
		if err != nil {
			return nil, err
		}
		names[kind], leases = append(names[kind], name), append(leases, lock.Name(kind, name))
	}
	for _, kind := range workload.Kinds {
		switch {
		case !everything && names[kind] == nil:
		case drills:
			kind.AllowChanging(&r, names[kind])
		default:
			kind.AllowReading(&r, names[kind])
		}
	}
	if allowWatching(&r, "list watch"); drills {
		allowLeases(&r, leases)
	}
	return r, nil
}

// allowWatching covers every kind of route, as the role is printed before a run's flags are known.
func allowWatching(r *cluster.Rules, serviceVerbs string) {
	watch.Allow(r, serviceVerbs)
	for _, kind := range route.Kinds {
		if kind.Allow != nil {
			kind.Allow(r)
		}
	}
}

func allowLeases(r *cluster.Rules, names []string) {
	r.Allow("create", "coordination.k8s.io", "leases")
	r.Allow("get patch delete", "coordination.k8s.io", "leases", names...)
}
