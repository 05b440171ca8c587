// Package monitor keeps load on a workload without end, and makes a recording of each rollout.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

type Monitor struct {
	// Workload is KIND/NAME.
	Workload string

	env     plan.Env
	options options.Options
	// idle holds the current plan while nothing is rolling or failing, and is nil otherwise.
	idle    atomic.Pointer[plan.Plan]
	rolling atomic.Bool
	// drill is closed when the rollout that a drill began has ended.
	drill atomic.Pointer[chan struct{}]
}

type Observer interface {
	// Request gets each finished request, with a rollout phase or recording.Steady.
	Request(phase string, request recording.Request)
	// Condition gets each change of condition.
	Condition(Condition)
	// Recording gets the file of each rollout, and of each stretch between rollouts that had drops.
	// Each drop is in exactly one.
	Recording(file []byte)
}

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

func New(o options.Options, client *cluster.Client, version string) (*Monitor, error) {
	for _, flag := range trigger.Flags() {
		flag.Clear(&o)
	}
	o.NoTrigger, o.RollbackOnFailure, o.Record = true, false, ""
	kind, name, err := workload.Parse(o.Workload)
	if err != nil {
		return nil, err
	}
	return &Monitor{Workload: kind.Ref(name), env: plan.Env{Client: client, Version: version, ReadOnly: true}, options: o}, check(o, client)
}

func check(o options.Options, client *cluster.Client) error {
	in, err := plan.Read(o)
	if err == nil && in.UsesAgents(client) {
		return errors.New("the exporter sends its load itself, with no agent: run it in the cluster ('rollprobe manifests exporter'), " +
			"or pass --from local or --url if the Service routes from here")
	}
	return err
}

// Prepare makes a plan from the cluster and the files as they are now, and changes nothing.
func (m *Monitor) Prepare(ctx context.Context) (*plan.Plan, error) {
	in, err := plan.Read(m.options)
	if err != nil {
		return nil, err
	}
	p, err := plan.Make(ctx, in, m.env)
	if err != nil {
		return nil, err
	}
	ctx, cancel := m.env.Client.Bound(ctx)
	defer cancel()
	if err := m.env.Client.Require(ctx, core.Resource("services"), "", "watch"); err != nil {
		return nil, fmt.Errorf("%w; 'rollprobe manifests exporter' prints the exporter's", err)
	}
	return p, nil
}

// Run probes until ctx ends. After any error it tells the observer and tries again.
func (m *Monitor) Run(ctx context.Context, observer Observer) {
	const firstPause, longestPause = time.Second, 10 * time.Second
	defer m.env.Client.Hangup()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		p, err := m.Prepare(ctx)
		if err == nil {
			err = m.probe(ctx, p, observer)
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

var ErrNotAtRest = errors.New("the workload is rolling, failing, being tuned or not being probed")

func (m *Monitor) Drill(ctx context.Context) error {
	p := m.idle.Load()
	if p == nil {
		return ErrNotAtRest
	}
	restart := trigger.Restart(p.Targets[0].Workload)
	checking, cancel := p.Targets[0].Workload.Client.Bound(ctx)
	defer cancel()
	if err := restart.Check(checking); err != nil {
		return err
	}
	held, err := lock.Acquire(ctx, p.Targets[0].Workload)
	if err != nil {
		return fmt.Errorf("cannot make sure that no other run has the workload: %w", err)
	}
	defer held.Release()
	ended := make(chan struct{})
	if m.idle.Load() == nil || !m.drill.CompareAndSwap(nil, &ended) {
		return ErrNotAtRest
	}
	defer m.drill.CompareAndSwap(&ended, nil)
	if err := restart.Fire(ctx); err != nil {
		return err
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	return errors.Join(append(restart.Warnings, held.Lost())...)
}

func (m *Monitor) endDrill() {
	if ended := m.drill.Swap(nil); ended != nil {
		close(*ended)
	}
}

type Selection struct {
	client   *cluster.Client
	selector string
}

func NewSelection(o options.Options, client *cluster.Client, selector string) (*Selection, error) {
	return &Selection{client, selector}, cmp.Or(CheckSelector(selector), check(o, client))
}

func CheckSelector(selector string) error {
	if parsed, err := labels.Parse(selector); err != nil || parsed.Empty() {
		return fmt.Errorf("--selector cannot be %q: write labels as for kubectl, such as team=shop", selector)
	}
	return nil
}

// Workloads lists them as KIND/NAME. It skips a kind that the cluster lacks or forbids, and fails only if that is every kind.
func (s *Selection) Workloads(ctx context.Context) (found []string, err error) {
	ctx, cancel := s.client.Bound(ctx)
	defer cancel()
	var refusals []error
	for _, kind := range workload.Kinds {
		list, err := s.client.Dynamic.Resource(kind.Resource).Namespace(s.client.Namespace).List(ctx, meta.ListOptions{LabelSelector: s.selector})
		if err != nil {
			refusals = append(refusals, s.client.Explain("list "+kind.Resource.GroupResource().String(), err))
			if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
				continue
			}
			return nil, refusals[len(refusals)-1]
		}
		for _, item := range list.Items {
			if item.GetLabels()[cluster.ManagedBy] != "rollprobe" {
				found = append(found, kind.Ref(item.GetName()))
			}
		}
	}
	if len(refusals) == len(workload.Kinds) {
		return nil, refusals[0]
	}
	return found, nil
}
