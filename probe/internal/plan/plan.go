// Package plan checks a run's options, and then checks the run against the cluster. It changes nothing.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

type Env struct {
	Client *cluster.Client
	// Version is rollprobe's.
	Version string
	// Output takes what the trigger's command prints, and may be nil.
	Output io.Writer
	// Tuning is set for a trial of a tuning session, which holds the workload's lock.
	Tuning *tuning.Session
	// ReadOnly is set for the exporter, which goes on whatever is done to the workload.
	ReadOnly bool
}

type Plan struct {
	*Inputs
	Env
	// Targets are the workloads that are watched. The load and the trigger go to the first.
	Targets []Target
	Header  recording.Header
	Notes   []string
	Sender  sender.Config
	// NewSender makes the sender in this process, whose times count from epoch.
	NewSender func(epoch time.Time, sink sender.Sink) (sender.Source, error)
	// Agents is nil when this process sends the load.
	Agents *agent.Spec
	// WitnessAgent is set when the control lanes need an agent of their own.
	WitnessAgent *agent.Spec
	Evidence     evidence.Plan
	Trigger      trigger.Trigger
}

type Target struct {
	Workload *workload.Workload
	Route    *route.Route
}

// Make finds the workload and the route to it, and checks the permissions and the trigger.
func Make(ctx context.Context, in *Inputs, env Env) (*Plan, error) {
	ctx, cancel := env.Client.Bound(ctx)
	defer cancel()
	p, usesAgents := &Plan{Inputs: in, Env: env}, in.UsesAgents(env.Client)
	outside := !usesAgents && !env.Client.Inside()
	target, err := p.findTarget(ctx, outside)
	if err != nil {
		return nil, err
	}
	p.Targets, p.Trigger = []Target{target}, in.NewTrigger(target.Workload, env.Output)
	if err := p.Trigger.Check(ctx); err != nil {
		return nil, err
	}
	if err := p.planLoad(ctx, target, outside); err != nil {
		return nil, err
	}
	if !usesAgents && !outside {
		p.Header.Load.Limits = slices.Concat(target.Route.Limits, route.SidecarLimit("rollprobe's own", route.OwnMeshProxies(ctx, env.Client)))
	}
	p.Header.Workload = p.describe(target)
	if usesAgents {
		return p, p.planAgents(ctx, target)
	}
	return p, nil
}

// Preview describes a run on a workload that is not deployed yet. The plan has no targets.
func Preview(in *Inputs, client *cluster.Client) (*Plan, error) {
	kind, name, err := workload.Parse(in.Options.Workload)
	if err != nil {
		return nil, err
	}
	w := &workload.Workload{Kind: kind, Name: name, Client: client}
	p := &Plan{Inputs: in, Env: Env{Client: client}, Trigger: in.NewTrigger(w, nil)}
	p.Header.Workload, p.Evidence.Actions = w.Describe(), evidence.Preview(in.Options)
	p.Header.Workload.Namespace = "(new)"
	p.Header.Workload.Trigger, _ = p.Trigger.Action()
	return p, nil
}

func (p *Plan) findTarget(ctx context.Context, outside bool) (t Target, err error) {
	if t.Workload, err = workload.Find(ctx, p.Client, p.Options.Workload); err != nil {
		return t, err
	}
	if p.Tuning == nil && !p.ReadOnly && tuning.Unfinished(ctx, t.Workload) {
		return t, errors.New(tuning.Warning(t.Workload))
	}
	if t.Workload.State().Desired == 0 {
		return t, fmt.Errorf("%s has no replicas, so there is nothing to roll: scale it up first", t.Workload)
	}
	if err := watch.Permitted(ctx, t.Workload); err != nil {
		return t, err
	}
	t.Route, err = route.Find(ctx, t.Workload, route.Request{
		Kind: p.routeKind, Options: p.Options, URL: p.Requests.URL, HostHeader: p.Requests.Host, Outside: outside,
	})
	return t, err
}

// planLoad completes the requests for the target's route, and chooses the evidence to gather beside them.
func (p *Plan) planLoad(ctx context.Context, t Target, outside bool) error {
	to := requests.Destination{Address: t.Route.Address, Host: t.Route.Host, Scheme: t.Route.Scheme, Path: t.Route.Path, Kind: t.Route.Hop, SureOfTLS: t.Route.SureOfTLS}
	config, err := p.Requests.Config(to)
	if err != nil {
		return err
	}
	config.Backends, config.Family = t.Workload.State().Desired, string(t.Route.LookupFamily)
	p.Header, p.Sender.Load = p.Inputs.Header(config, p.Version), config
	p.Header.Load.Route, p.Header.Load.Via, p.Header.Load.Limits = t.Route.Hop, t.Route.Via, t.Route.Limits
	p.Header.Load.ExpectsBody = p.Options.ExpectBody != ""

	address := config.Address
	if named := p.Requests.URL; named != nil {
		address = net.JoinHostPort(named.Hostname(), load.PortOf(named))
	}
	if t.Route.Headless {
		p.Sender.Headless, _, _ = net.SplitHostPort(address)
	}
	p.Evidence, err = evidence.Choose(ctx, evidence.Context{
		Options: p.Options, Client: p.Client, Route: t.Route, Address: address, Outside: outside, ReadOnly: p.ReadOnly,
		PlanAgent:    func(ctx context.Context) error { return p.planWitnessAgent(ctx, t) },
		StopsAllPods: trigger.ReplacesAllPods(p.Trigger),
	}, &p.Sender)
	p.NewSender = func(epoch time.Time, sink sender.Sink) (sender.Source, error) {
		return sender.New(p.Sender, epoch, sink)
	}
	p.Notes = slices.Concat(t.Route.Notes, p.Requests.Notes(config, to), p.Evidence.Notes)
	return err
}

func (p *Plan) describe(t Target) *recording.Workload {
	described := t.Workload.Describe()
	described.Trigger, _ = p.Trigger.Action()
	if service := t.Route.Backend; service != nil {
		described.Service, described.PublishesNotReady = service.Name, service.Spec.PublishNotReadyAddresses
		described.Headless = service.Spec.ClusterIP == core.ClusterIPNone
	}
	if version, err := p.Client.Discovery().ServerVersion(); err == nil {
		described.Kubernetes = version.GitVersion
	}
	return described
}

func (p *Plan) planAgents(ctx context.Context, t Target) error {
	spec := p.agent
	if err := spec.Avoids(t.Route.Services); err != nil {
		return err
	}
	if err := agent.Permitted(ctx, p.Client, spec); err != nil {
		return fmt.Errorf("%w; or send load with --from local", err)
	}
	spec.Architectures = agent.Architectures(ctx, p.Client, spec)
	p.Agents, p.Header.Load.From = &spec, "cluster"
	return nil
}

func (p *Plan) planWitnessAgent(ctx context.Context, t Target) error {
	spec := p.agent
	spec.Count, spec.Rate = 1, 0
	for _, resource := range []schema.GroupResource{core.Resource("pods/exec"), batch.Resource("jobs")} {
		if p.Client.Require(ctx, resource, "", "create") != nil {
			return fmt.Errorf("there is no permission to create %s, which 'rollprobe manifests rbac --witness on' adds", resource)
		}
	}
	if err := cmp.Or(spec.Avoids(t.Route.Services), agent.HasProgram(spec)); err != nil {
		return err
	}
	if err := agent.Permitted(ctx, p.Client, spec); err != nil {
		return err
	}
	spec.Architectures = agent.Architectures(ctx, p.Client, spec)
	p.WitnessAgent = &spec
	return nil
}
