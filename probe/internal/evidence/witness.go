package evidence

import (
	"context"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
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
			r.Allow("get create", "", "pods/exec")
		}
	},
	plan: func(context.Context, Context, *Plan) error { return nil },
}
