package evidence

import (
	"cmp"
	"context"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/inside"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	readInside   = "read the pods' processes and sockets with sh until the run ends"
	addEphemeral = "add an ephemeral container to old pods that have no sh"
	attaching    = "starting the inside view"
	// attachWait is how long after its start the inside view may hold the trigger back. The default baseline is longer.
	attachWait = 3 * time.Second
	// ephemeralWait allows for pulling a small image. A kubelet that is still pulling stops the pod late.
	ephemeralWait = 30 * time.Second
	// droppingFor is how long after a drop the load counts as dropping, so that each pod is read once more.
	droppingFor = 1500 * time.Millisecond
)

// insideView is what /proc shows in the containers while they start and stop.
var insideView = Source{
	Allow: func(o options.Options, r *cluster.Rules) {
		if o.Witness == "on" {
			r.Allow("patch", "", "pods/ephemeralcontainers")
		}
	},
	plan:    planInsideView,
	preview: readInside + ", and with --witness on, " + addEphemeral,
}

func planInsideView(ctx context.Context, in Context, p *Plan) error {
	problem := ""
	switch {
	case in.ReadOnly:
		problem = "the exporter runs nothing in a pod"
	case in.Options.Witness == "off":
		problem = "--witness is off"
	case in.Client.Require(ctx, core.Resource("pods/exec"), "", "create") != nil:
		problem = noExec
	}
	if problem != "" {
		p.Facts = append(p.Facts, recording.Fact{Inside: &recording.Inside{Problem: problem}})
		return nil
	}
	p.Actions = append(p.Actions, readInside)
	// An ephemeral container cannot be removed, and a slow pull of its image holds its pod up, so it is never the default.
	image := ""
	if in.Options.Witness == "on" && in.StopsAllPods && in.Client.Require(ctx, core.Resource("pods/ephemeralcontainers"), "", "patch") == nil {
		image = cmp.Or(in.Options.Agent.Image, agent.DefaultImage)
		p.Actions = append(p.Actions, addEphemeral+", from "+image)
	}
	direct := p.Sender.Load.Direct
	p.Collectors = append(p.Collectors, func(ctx context.Context, run Run) Collector {
		config := inside.Config{Client: in.Client, Epoch: run.Epoch(), Record: run.Record}
		if direct {
			config.Connections = inside.NewConnections()
			run.Observe(config.Connections)
		}
		return &insideCollector{run: run, view: inside.NewView(ctx, config), image: image, timeout: in.Options.Timeout, began: time.Now()}
	})
	return nil
}

type insideCollector struct {
	run  Run
	view *inside.View
	// image is that of the ephemeral containers, or empty for none. timeout is the rollout's.
	image   string
	timeout time.Duration

	stage            Stage
	began, triggered time.Time
}

func (c *insideCollector) Step(ctx context.Context, stage Stage) (waiting string, end *recording.End) {
	if stage == Ended {
		c.view.Close()
		return "", nil
	}
	if c.stage == Baseline && stage == Rollout {
		c.addEphemeral(ctx)
		c.triggered = time.Now()
	}
	c.stage = stage
	c.update()
	if stage == Baseline && time.Since(c.began) < attachWait && c.view.Attaching() {
		return attaching, nil
	}
	return "", nil
}

func (c *insideCollector) update() {
	// A pod with no preStop hook may exit before it can be read, so its kept connections are noted at the trigger.
	justTriggered := c.view.Connections != nil && time.Since(c.triggered) < droppingFor
	c.view.Update(c.run.Pods(), justTriggered || time.Since(c.run.LastDrop()) < droppingFor)
}

// addEphemeral holds the trigger back until the ephemeral containers are being read.
func (c *insideCollector) addEphemeral(ctx context.Context) {
	if c.image == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ephemeralWait)
	defer cancel()
	c.view.AddEphemeral(ctx, c.image, ephemeralWait+c.timeout)
	for ticks := time.Tick(50 * time.Millisecond); c.view.Attaching() && ctx.Err() == nil; <-ticks {
		c.run.ShowWaiting(attaching)
		c.update()
	}
}
