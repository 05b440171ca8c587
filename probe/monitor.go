package probe

import (
	"cmp"
	"context"

	"github.com/rollprobe/rollprobe/probe/internal/monitor"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
)

// Monitor keeps load on one workload without end, and records each rollout, whoever starts it.
// Only Drill changes anything.
type Monitor struct {
	// Namespace and Workload name its target, the latter as in deployment/web.
	Namespace, Workload string

	cluster Cluster
	monitor *monitor.Monitor
}

type (
	// Observer is told what a Monitor sees, from one goroutine.
	Observer = monitor.Observer
	// Condition is the state of a Monitor and its workload.
	Condition = monitor.Condition
	// Selection finds workloads by their labels, in one namespace.
	Selection = monitor.Selection
)

// ErrNotAtRest is why a drill is skipped.
var ErrNotAtRest = monitor.ErrNotAtRest

// NewMonitor checks what it can without asking the cluster. It ignores the trigger and the recording of o.
func NewMonitor(in Cluster, o Options) (*Monitor, error) {
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	m, err := monitor.New(options.Options(o), client, Version())
	if err != nil {
		return nil, err
	}
	return &Monitor{Namespace: client.Namespace, Workload: m.Workload, cluster: in, monitor: m}, nil
}

// Prepare checks the target and the permissions as they are now, and changes nothing.
func (m *Monitor) Prepare(ctx context.Context) (*Plan, error) {
	checked, err := m.monitor.Prepare(ctx)
	if err != nil {
		return nil, err
	}
	if w := checked.Targets[0].Workload; w.State().Tuned {
		checked.Notes = append(checked.Notes, tuning.Warning(w))
	}
	return describePlan(ctx, m.cluster, checked), nil
}

// Run returns when ctx has ended and all has been observed. After any error it tells the observer and tries again.
func (m *Monitor) Run(ctx context.Context, observer Observer) { m.monitor.Run(ctx, observer) }

// Drill restarts the workload, and returns when Run has seen that rollout end.
func (m *Monitor) Drill(ctx context.Context) error { return m.monitor.Drill(ctx) }

// NewSelection checks a label selector, and that monitors with o could be made for what it finds.
func NewSelection(in Cluster, selector string, o Options) (*Selection, error) {
	client, err := in.connect()
	if err != nil {
		return nil, cmp.Or(monitor.CheckSelector(selector), err)
	}
	return monitor.NewSelection(options.Options(o), client, selector)
}
