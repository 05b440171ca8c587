package evidence

import (
	"context"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
)

// podChecks are connections straight to the pods that are starting or stopping.
var podChecks = Source{
	Flag: options.Flag{
		Name: "pod-checks", Usage: "`when` to connect straight to starting and stopping pods: auto, on or off",
		Field: func(o *options.Options) any { return &o.PodChecks }, Choices: autoOnOff,
	},
	plan: func(_ context.Context, in Context, p *Plan) error {
		switch when := in.Options.PodChecks; {
		case when == "off":
		// From outside the cluster's network, a pod's address may belong to some other machine.
		case when != "on" && in.Outside && !in.Route.ClusterNetwork:
			p.Notes = append(p.Notes, "Pods are not checked directly from outside the cluster, so causes are less sure: "+
				"pass --from cluster, or --pod-checks on if pod addresses route from here.")
		default:
			p.Sender.Check, p.Sender.Ask = true, p.Sender.Load.Direct && load.ChangesNothing(p.Sender.Load.Targets[0])
		}
		return nil
	},
}
