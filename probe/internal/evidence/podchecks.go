package evidence

import (
	"context"

	"github.com/rollprobe/rollprobe/probe/internal/options"
)

// podChecks are connections straight to the pods that are starting or stopping.
var podChecks = Source{
	Flag: options.Flag{
		Name: "pod-checks", Usage: "`when` to connect straight to starting and stopping pods: auto, on or off",
		Field: func(o *options.Options) any { return &o.PodChecks }, Choices: autoOnOff,
	},
	plan: func(_ context.Context, in Context, p *Plan) error {
		p.Sender.Check = in.Options.PodChecks == "on" || in.Options.PodChecks != "off" && !in.offNetwork()
		return nil
	},
}

// offNetwork reports whether load is sent from outside the cluster's network, where the address of a pod or a Service
// may belong to some other machine.
func (in Context) offNetwork() bool { return in.Outside && !in.Route.ClusterNetwork }
