package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Cluster says which cluster to use. Its zero value follows kubectl's rules.
type Cluster struct {
	Kubeconfig clientcmd.ClientConfig
	// Context and Namespace override the kubeconfig's. A Kubeconfig that is given must already use Context.
	Context, Namespace string

	// locked is set when a Loan already holds the workload's lock.
	locked bool
	// lock is that lock, unless Leases are not permitted.
	lock *lock.Lock
	// monitoring is set for a Monitor, which only reads, and goes on whatever is done to the workload.
	monitoring bool
	// client is set by what plans again and again, so that it keeps to one connection.
	client *cluster.Client
}

func (c Cluster) connect() (*cluster.Client, error) {
	if c.client != nil {
		return c.client, nil
	}
	if c.Kubeconfig == nil {
		c.Kubeconfig = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
			clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	}
	return cluster.Connect(c.Kubeconfig, c.Context, c.Namespace)
}

// Plan is a run that has been checked against the cluster, and has changed nothing yet.
type Plan struct {
	// Header is what the recording will start with.
	Header recording.Header
	// Action says in full what will be done to the workload. It may hold secrets.
	Action string
	// Changes is set when the run changes the workload or creates pods.
	Changes bool
	// Cluster and User say where the run acts, and as whom.
	Cluster, User string
	// Witness says what the run will do inside the workload's pods, if anything.
	Witness string
	// Status and Pod describe the workload as it is.
	Status recording.Status
	Pod    recording.PodSpec
	Notes  []string

	cluster  Cluster
	options  Options
	workload *workload.Workload
	route    *route.Route
	sender   sender.Config
	agents   *agent.Spec
	trigger  trigger.Trigger
	// unread says why the pods' counters will not be read, although they would tell something.
	unread string
}

// Prepare finds the workload and the way to it, and checks permissions and the trigger.
// The command of Options.Exec will write to output, which may be nil.
func Prepare(ctx context.Context, in Cluster, o Options, output io.Writer) (*Plan, error) {
	inputs, err := o.read()
	if err != nil {
		return nil, err
	}
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := client.Bound(ctx)
	defer cancel()

	p := &Plan{cluster: in, options: o}
	if p.workload, err = workload.Find(ctx, client, o.Workload); err != nil {
		return nil, err
	}
	identity := client.Identity(ctx)
	p.Cluster, p.User = identity.Cluster, identity.User
	if !in.locked && !in.monitoring && tuning.Unfinished(ctx, p.workload) {
		return nil, errors.New(tuning.Warning(p.workload))
	}
	if p.Status = p.workload.Kind.State(p.workload.Object).Status; p.Status.Desired == 0 {
		return nil, fmt.Errorf("%s has no replicas, so there is nothing to roll: scale it up first", p.workload)
	}
	if err := watch.Permitted(ctx, p.workload); err != nil {
		return nil, err
	}
	from := o.source(inputs.requests.URL != nil, client.Inside())
	outside := from == "local" && !client.Inside()
	if err := p.planLoad(ctx, inputs.requests, outside); err != nil {
		return nil, err
	}
	if err := p.planReach(ctx, outside, from == "local"); err != nil {
		return nil, err
	}
	if err := p.planTrigger(ctx, inputs.change, output); err != nil {
		return nil, err
	}
	if from == "cluster" {
		if err := p.planAgents(ctx, inputs.agent); err != nil {
			return nil, err
		}
	}
	if err := CheckWritable(cmp.Or(o.path(o.Record), os.DevNull)); err != nil {
		return nil, cannotRecord(err)
	}
	return p, nil
}

// source comes from flags and configuration, never from trying an address.
func (o Options) source(byURL, inside bool) string {
	if o.From == "" && o.Agent.Count == 1 && (byURL || inside) {
		return "local"
	}
	return cmp.Or(o.From, "cluster")
}

func (p *Plan) planLoad(ctx context.Context, r *requests.Spec, outside bool) (err error) {
	o := p.options
	p.route, err = route.Find(ctx, p.workload, route.Request{
		Service: o.Service, Ingress: o.Ingress, URL: r.URL, Via: o.Via, Outside: outside,
		IPFamily: map[string]core.IPFamily{"ipv4": core.IPv4Protocol, "ipv6": core.IPv6Protocol}[o.IPFamily],
		Host:     r.Host, Path: o.Path,
	})
	if err != nil {
		return err
	}
	to := requests.Destination{Address: p.route.Address, Host: p.route.Host, Scheme: p.route.Scheme, Path: p.route.Path, Kind: p.route.Kind}
	config, err := r.Config(to)
	if err != nil {
		return err
	}
	config.Backends, config.Family = p.Status.Desired, string(p.route.LookupFamily)
	p.sender = sender.Config{Load: config}
	p.Notes = slices.Concat(p.route.Notes, r.Notes(config, to))

	// Away from the cluster's network, a pod's address may be some other machine's.
	p.sender.Check = o.PodChecks == "on" || o.PodChecks != "off" && (!outside || p.route.ClusterNetwork)
	if !p.sender.Check && o.PodChecks != "off" {
		p.Notes = append(p.Notes, "Pods are not checked directly from outside the cluster, so causes are less sure: "+
			"pass --from cluster, or --pod-checks on if pod addresses route from here.")
	}
	p.sender.Ask = p.sender.Check && config.Direct && load.ChangesNothing(config.Targets[0])
	address := config.Address
	if r.URL != nil {
		address = net.JoinHostPort(r.URL.Hostname(), load.PortOf(r.URL))
	}
	if config.Direct && !o.NoConntrack {
		p.sender.Trace, _ = netip.ParseAddrPort(address) // a name cannot be traced
	}
	if p.route.Headless {
		p.sender.Headless, _, _ = net.SplitHostPort(address)
	}

	template := workload.Template(p.workload.Object)
	p.Pod = *workload.DescribePod(&template.Spec, p.route.TargetPort)
	p.Header = o.header(r.Describe(config))
	p.Header.Load.Route, p.Header.Load.Via = p.route.Kind, p.route.Via
	p.Header.Load.ExpectsBody = o.ExpectBody != ""
	return nil
}

func (p *Plan) planTrigger(ctx context.Context, c change, output io.Writer) error {
	client := p.workload.Client
	described := &recording.Workload{
		Context: client.Context, Namespace: client.Namespace, Kind: p.workload.Kind.Name, Name: p.workload.Name,
	}
	if service := p.route.Backend; service != nil {
		described.Service, described.PublishesNotReady = service.Name, service.Spec.PublishNotReadyAddresses
		described.Headless = service.Spec.ClusterIP == core.ClusterIPNone
	}
	if version, err := client.Discovery().ServerVersion(); err == nil {
		described.Kubernetes = version.GitVersion
	}
	p.Header.Workload, p.trigger = described, p.options.trigger(c, p.workload, output)
	described.Trigger, p.Action = actionOf(p.trigger)
	if p.Changes = p.trigger != nil; p.Changes {
		return p.trigger.Check(ctx)
	}
	return nil
}

func actionOf(t trigger.Trigger) (brief, full string) {
	if t == nil {
		return "none", "wait for someone else to roll it"
	}
	return t.Action()
}

func (p *Plan) planAgents(ctx context.Context, spec agent.Spec) error {
	if err := spec.Avoids(p.route.Services); err != nil {
		return err
	}
	if err := agent.Permitted(ctx, p.workload.Client, spec); err != nil {
		return fmt.Errorf("%w; or send load with --from local", err)
	}
	spec.Architectures = agent.Architectures(ctx, p.workload.Client, spec)
	p.agents, p.Changes, p.Header.Load.From = &spec, true, "cluster"
	return nil
}
