package plan

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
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

// Defaults returns what the command uses when no flag is given.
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

// Flags lists them all.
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
