package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Monitor holds load on one workload without end, and records each rollout, whoever starts it.
// Only Drill changes anything.
type Monitor struct {
	// Namespace and Workload name its target, the latter as in deployment/web.
	Namespace, Workload string

	cluster Cluster
	options Options
	// resting is the plan in use for as long as nothing rolls or fails.
	resting atomic.Pointer[Plan]
	rolling atomic.Bool
	// drill is closed when the rollout that a drill began has ended.
	drill atomic.Pointer[chan struct{}]
}

// Observer is told what a Monitor sees, from one goroutine.
type Observer interface {
	// Request gets each finished request, with a rollout phase or recording.Steady.
	Request(phase string, request recording.Request)
	// Condition gets each change of condition.
	Condition(Condition)
	// Recording gets the file of each rollout, and of each stretch between rollouts that had drops.
	// Each drop is in exactly one.
	Recording(file []byte)
}

// Condition is how a Monitor and its workload stand.
type Condition struct {
	// Problem says why no load is being sent. It is empty when it is.
	Problem string
	// Watching is false once the watch has been cut for a second.
	Watching bool
	Rolling  bool
	// Stall is the reason for which the rollout is stuck, if it is.
	Stall string
	// Warning says that the workload may have a tuning's trial settings, and the way out.
	Warning string
}

// NewMonitor checks what it can without asking the cluster. It ignores the trigger and the recording of o.
func NewMonitor(in Cluster, o Options) (*Monitor, error) {
	o.SetImage, o.Patch, o.Apply, o.Exec, o.RollbackOnFailure, o.Record = nil, "", "", "", false, ""
	o.NoTrigger, in.monitoring = true, true
	kind, name, err := workload.Parse(o.Workload)
	if err != nil {
		return nil, err
	}
	if in.client, err = in.connect(); err != nil {
		return nil, err
	}
	if err := o.checkMonitor(in); err != nil {
		return nil, err
	}
	return &Monitor{Namespace: in.client.Namespace, Workload: strings.ToLower(kind.Name) + "/" + name, cluster: in, options: o}, nil
}

func (o Options) checkMonitor(in Cluster) error {
	inputs, err := o.read()
	if err == nil && o.source(inputs.requests.URL != nil, in.client.Inside()) != "local" {
		return errors.New("the exporter sends its load itself, with no agent: run it in the cluster ('rollprobe manifests exporter'), " +
			"or pass --from local or --url if the Service routes from here")
	}
	return err
}

// Prepare checks the target and the permissions as they are now, and changes nothing.
func (m *Monitor) Prepare(ctx context.Context) (*Plan, error) {
	plan, err := m.prepare(ctx)
	if err == nil && plan.workload.Kind.State(plan.workload.Object).Tuned {
		plan.Notes = append(plan.Notes, tuning.Warning(plan.workload))
	}
	return plan, err
}

func (m *Monitor) prepare(ctx context.Context) (*Plan, error) {
	plan, err := Prepare(ctx, m.cluster, m.options, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := m.cluster.client.Bound(ctx)
	defer cancel()
	if err := m.cluster.client.Require(ctx, core.Resource("services"), "", "watch"); err != nil {
		return nil, fmt.Errorf("%w; 'rollprobe manifests exporter' prints the exporter's", err)
	}
	return plan, nil
}

// Run returns when ctx has ended and all has been observed. Whatever goes wrong, it says so and tries again.
func (m *Monitor) Run(ctx context.Context, observer Observer) {
	const firstPause, longestPause = time.Second, 10 * time.Second
	defer m.cluster.client.Hangup()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		plan, err := m.prepare(ctx)
		if err == nil {
			err = m.hold(ctx, plan, observer)
		}
		if ctx.Err() != nil {
			return
		}
		if observer.Condition(Condition{Problem: err.Error()}); time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
