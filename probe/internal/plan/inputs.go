package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollprobe/rollprobe/probe/internal/accesslog"
	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Inputs are options that have been checked, with what was read from the files that they name.
type Inputs struct {
	Options  options.Options
	Requests *requests.Spec
	// TriggerKind is the chosen trigger, and NewTrigger makes it for a workload.
	TriggerKind *trigger.Kind
	NewTrigger  trigger.Factory

	routeKind *route.Kind
	agent     agent.Spec
}

func Defaults() options.Options {
	return options.Options{
		Rate: 100, ResponseTimeout: 5 * time.Second, Duration: 10 * time.Second,
		PodChecks: "auto", Witness: "auto",
		Agent:        options.Agent{Count: 1, Image: agent.DefaultImage, StartTimeout: agent.DefaultStartTimeout},
		BaselineTime: 5 * time.Second, SettleTime: 3 * time.Second,
		Timeout: 10 * time.Minute, StallTimeout: time.Minute,
	}
}

// FlagGroups holds the flags that describe themselves, grouped as in the help.
func FlagGroups() map[string][]options.Flag {
	return map[string][]options.Flag{"requests": requests.Flags(), "target": append(route.Flags(), evidence.Flags()...), "trigger": trigger.Flags()}
}

func Flags() []options.Flag {
	groups := FlagGroups()
	return slices.Concat(groups["requests"], groups["target"], groups["trigger"])
}

// Read finds every mistake that shows without a cluster. No later step checks an option again.
func Read(o options.Options) (in *Inputs, err error) {
	in = &Inputs{Options: o}
	if o.Workload != "" {
		if _, _, err := workload.Parse(o.Workload); err != nil {
			return nil, err
		}
	}
	if err := o.Check(Flags()); err != nil {
		return nil, err
	}
	if in.routeKind, err = route.Choose(o); err != nil {
		return nil, err
	}
	if in.TriggerKind, in.NewTrigger, err = trigger.Read(o); err != nil {
		return nil, err
	}
	if in.Requests, err = requests.Read(o, in.routeKind != nil); err != nil {
		return nil, err
	}
	if _, err := accesslog.Parse(o); err != nil {
		return nil, err
	}
	in.agent, err = readAgent(o)
	return in, err
}

// UsesAgents reports whether load is sent from agent pods. Only flags and configuration decide that, never trying an address.
func (in *Inputs) UsesAgents(client *cluster.Client) bool {
	if in.Options.From != "" {
		return in.Options.From == "cluster"
	}
	return in.Options.Agent.Count > 1 || in.Requests.URL == nil && !client.Inside()
}

// Header starts the recording of this load. version is rollprobe's.
func (in *Inputs) Header(config load.Config, version string) recording.Header {
	return recording.Header{Tool: version, Name: in.Options.Name, Load: in.Requests.Describe(config), Budget: in.Options.Budget}
}

var tolerationPattern = regexp.MustCompile(`^([^=:]+)(=[^:]*)?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$`)

func readAgent(o options.Options) (spec agent.Spec, err error) {
	spec = agent.Spec{
		Count: o.Agent.Count, Image: o.Agent.Image, Binary: o.Resolve(o.Agent.Binary),
		ServiceAccount: o.Agent.ServiceAccount, PullSecrets: o.Agent.PullSecrets, Rate: o.Rate,
		StartTimeout: cmp.Or(o.Agent.StartTimeout, agent.DefaultStartTimeout),
		// Waiting for someone else's rollout, and the rollout itself, may each take Timeout.
		Lifetime: rollout.SteadyLimit + o.BaselineTime + 2*o.Timeout + (rollout.BurstLimit+1)*o.SettleTime + 2*o.ResponseTimeout,
	}
	if spec.Labels, err = options.Pairs("agent-label", o.Agent.Labels); err != nil {
		return spec, err
	}
	if spec.Annotations, err = options.Pairs("agent-annotation", o.Agent.Annotations); err != nil {
		return spec, err
	}
	if spec.NodeSelector, err = options.Pairs("agent-node-selector", o.Agent.NodeSelector); err != nil {
		return spec, err
	}
	if spec.Requests, err = resources("agent-requests", o.Agent.Requests); err != nil {
		return spec, err
	}
	if spec.Limits, err = resources("agent-limits", o.Agent.Limits); err != nil {
		return spec, err
	}
	for name, request := range spec.Requests {
		if limit, limited := spec.Limits[name]; limited && request.Cmp(limit) > 0 {
			return spec, fmt.Errorf("--agent-requests asks for more %s than --agent-limits allows: lower it, or raise the limit", name)
		}
	}
	for _, text := range o.Agent.Tolerations {
		match := tolerationPattern.FindStringSubmatch(text)
		if match == nil {
			return spec, fmt.Errorf("--agent-toleration cannot be %q: write KEY[=VALUE][:EFFECT] as for a taint, or * for all", text)
		}
		toleration := core.Toleration{
			Key: strings.TrimPrefix(match[1], "*"), Operator: core.TolerationOpExists, Effect: core.TaintEffect(match[3]),
		}
		if match[2] != "" {
			toleration.Operator, toleration.Value = core.TolerationOpEqual, match[2][1:]
		}
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
	return spec, nil
}

// resources reads the arguments of flag, each as NAME=QUANTITY or several of those with commas between.
func resources(flag string, arguments []string) (core.ResourceList, error) {
	list := core.ResourceList{}
	for _, argument := range arguments {
		for pair := range strings.SplitSeq(argument, ",") {
			name, amount, _ := strings.Cut(strings.ReplaceAll(pair, " ", ""), "=")
			quantity, err := resource.ParseQuantity(amount)
			if err != nil || quantity.Sign() < 0 || !slices.Contains([]string{"cpu", "memory", "ephemeral-storage"}, name) {
				return nil, fmt.Errorf("--%s cannot be %q: give cpu, memory or ephemeral-storage, as in cpu=200m,memory=256Mi", flag, pair)
			}
			list[core.ResourceName(name)] = quantity
		}
	}
	return list, nil
}
