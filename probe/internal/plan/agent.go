package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/rollout"
)

var tolerationPattern = regexp.MustCompile(`^([^=:]+)(=[^:]*)?(?::(NoSchedule|PreferNoSchedule|NoExecute))?$`)

func readAgent(o options.Options) (spec agent.Spec, err error) {
	spec = agent.Spec{
		Count: o.Agent.Count, Image: o.Agent.Image, Binary: o.Resolve(o.Agent.Binary),
		ServiceAccount: o.Agent.ServiceAccount, PullSecrets: o.Agent.PullSecrets, Rate: o.Rate,
		StartTimeout: cmp.Or(o.Agent.StartTimeout, agent.DefaultStartTimeout),
		// Waiting for someone else's rollout, and the rollout itself, may each take Timeout.
		Lifetime: rollout.SteadyLimit + o.BaselineTime + 2*o.Timeout + (rollout.SettleLimit+1)*o.SettleTime + 2*o.ResponseTimeout,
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
