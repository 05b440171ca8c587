package probe

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/recorder"
	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Cluster says which cluster to use. Its zero value follows kubectl's rules.
type Cluster struct {
	Kubeconfig clientcmd.ClientConfig
	// Context and Namespace override the kubeconfig's. A Kubeconfig that is given must already use Context.
	Context, Namespace string

	// tuning is set for the runs of a Loan, which holds the workload's lock.
	tuning *tuning.Session
	// client is set by tests.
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
	// Action says in full what will be done to the workload. If SecretAction is set, it may hold secrets.
	Action       string
	SecretAction bool
	// Changes is set when the run changes the workload or creates pods.
	Changes bool
	// Cluster and User say where the run acts, and as whom.
	Cluster, User string
	// Witness says what the run will do to gather evidence, beside the load and the watch.
	Witness string
	// Status and Pod describe the workload as it is.
	Status recording.Status
	Pod    recording.PodSpec
	Notes  []string

	cluster Cluster
	checked *plan.Plan
}

// Prepare finds the workload and the route to it, and checks permissions and the trigger.
// The command of Options.Exec will write to output, which may be nil.
func Prepare(ctx context.Context, in Cluster, o Options, output io.Writer) (*Plan, error) {
	inputs, err := plan.Read(options.Options(o))
	if err != nil {
		return nil, err
	}
	client, err := in.connect()
	if err != nil {
		return nil, err
	}
	checked, err := plan.Make(ctx, inputs, plan.Env{Client: client, Version: Version(), Output: output, Tuning: in.tuning})
	if err != nil {
		return nil, err
	}
	if err := CheckWritable(cmp.Or(inputs.Options.Resolve(o.Record), os.DevNull)); err != nil {
		return nil, recorder.CannotWrite(err)
	}
	return describePlan(ctx, in, checked), nil
}

// describePlan gives the public view of a plan. One for a Setup's preview has no targets.
func describePlan(ctx context.Context, in Cluster, checked *plan.Plan) *Plan {
	ctx, cancel := checked.Client.Bound(ctx)
	defer cancel()
	identity := checked.Client.Identity(ctx)
	p := &Plan{
		Header: checked.Header, Notes: checked.Notes, Cluster: identity.Cluster, User: identity.User,
		Changes:      !checked.TriggerKind.Passive || checked.Agents != nil || checked.WitnessAgent != nil || checked.Targets == nil,
		SecretAction: checked.TriggerKind.Flag.Has(options.Secret),
		Witness:      strings.Join(checked.Evidence.Actions, "; "), cluster: in,
	}
	if _, p.Action = checked.Trigger.Action(); checked.Targets != nil {
		first := checked.Targets[0]
		p.checked, p.Status = checked, first.Workload.State().Status
		p.Pod = *workload.DescribePod(new(workload.Template(first.Workload.Object).Spec), first.Route.TargetPort)
	}
	return p
}
