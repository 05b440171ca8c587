package evidence

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// witness is the control lanes. Its flag also governs the sources that have none of their own.
var witness = Source{
	Flag: options.Flag{
		Name: "witness", Usage: "`when` to gather evidence in the cluster, by control lanes to the Service and the pods, " +
			"the pods' TCP counters and the inside view: auto, on or off",
		Field: func(o *options.Options) any { return &o.Witness }, Choices: autoOnOff,
	},
	Allow: func(o options.Options, r *cluster.Rules) {
		if o.Witness == "on" {
			r.Allow("create delete", "batch", "jobs")
			r.Allow("get create", "", "pods/exec")
		}
	},
	plan:    planLanes,
	preview: "check the Service and the pods, from an agent pod if load comes from outside, " + withinBudget(true),
}

// planLanes runs each lane where the load is sent from, if its addresses route from there, and otherwise in an agent.
// It comes after podChecks, which has decided that for the pods.
func planLanes(ctx context.Context, in Context, p *Plan) error {
	here, agent := &p.Sender.Lanes, &sender.Config{NoLoad: true, Load: load.Config{Timeout: p.Sender.Load.Timeout}}
	here.Endless, agent.Check = in.ReadOnly, in.Options.PodChecks != "off" && !p.Sender.Check
	if in.Options.Witness == "off" {
		p.noteNoChecks(agent, errors.New("--witness is off"))
		return nil
	}
	address, portScheme := in.Route.BackendPort()
	for _, config := range []*sender.Config{p.Sender, agent} {
		if config.Check {
			config.Lanes.Pods, config.Lanes.Ask = true, load.ForPods(p.Sender.Load, portScheme)
		}
	}
	switch {
	case in.Route.Hop == recording.Direct:
	case in.offNetwork():
		agent.Lanes.Service = address
	default:
		here.Service = address
	}
	if here.Any() && !in.ReadOnly {
		p.Actions = append(p.Actions, describeLanes(*here, in))
	}
	if !agent.Lanes.Any() {
		return nil
	}
	switch err := mayStartAgent(ctx, in); {
	case err == nil:
		p.Witness, p.Actions = agent, append(p.Actions, "start a short-lived agent pod that sends no load, to "+describeLanes(agent.Lanes, in))
	case in.Options.Witness == "on" && !in.ReadOnly:
		return fmt.Errorf("--witness on needs an agent, as load comes from outside the cluster: %w", err)
	default:
		p.noteNoChecks(agent, err)
	}
	return nil
}

func mayStartAgent(ctx context.Context, in Context) error {
	switch {
	case in.ReadOnly:
		return errors.New("the exporter creates nothing")
	case in.Options.Unconfirmed && in.Options.NoTrigger && in.Options.Witness != "on":
		return errors.New("a run with --no-trigger creates a pod only with --yes or --witness on")
	}
	return in.PlanAgent(ctx)
}

// noteNoChecks says why the agent that would make these checks is not started.
func (p *Plan) noteNoChecks(agent *sender.Config, why error) {
	if agent.Check {
		p.Notes = append(p.Notes, fmt.Sprintf("Pods are not checked directly from outside the cluster, so causes are less sure. "+
			"There is no witness (%v). Pass --from cluster, or --pod-checks on if pod addresses route from here.", why))
	} else if agent.Lanes.Any() {
		p.Notes = append(p.Notes, fmt.Sprintf("The Service is not checked, so causes are less sure. There is no witness (%v).", why))
	}
}

func describeLanes(lanes sender.Lanes, in Context) string {
	var checked []string
	if lanes.Service.IsValid() {
		checked = append(checked, "service/"+in.Route.Backend.Name)
	}
	if lanes.Pods {
		checked = append(checked, "the pods")
	}
	return "check " + strings.Join(checked, " and ") + " " + withinBudget(lanes.Ask != nil)
}

func withinBudget(asks bool) string {
	text := fmt.Sprintf("with up to %d bare connections a second", podcheck.MaxConnections)
	if asks {
		text += fmt.Sprintf(" and safe requests under %d%% of the load", podcheck.SharePercent)
	}
	return text
}
