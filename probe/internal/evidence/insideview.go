package evidence

import (
	"context"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/inside"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	readInside = "read the pods' processes and sockets with sh until the run ends"
	// attachWait is how long after its start the inside view may hold the trigger back. The default baseline is longer.
	attachWait = 3 * time.Second
	// droppingFor is how long after a drop the load counts as dropping, so that each pod is read once more.
	droppingFor = 1500 * time.Millisecond
)

// insideView is what /proc shows in the containers while they start and stop.
var insideView = Source{plan: planInsideView, preview: readInside}

func planInsideView(ctx context.Context, in Context, p *Plan) error {
	skip := func(why string) {
		p.Facts = append(p.Facts, recording.Fact{Inside: &recording.Inside{Problem: why}})
	}
	switch {
	case in.ReadOnly:
		skip("the exporter runs nothing in a pod")
	case in.Options.Witness == "off":
		skip("--witness is off")
	case in.Client.Require(ctx, core.Resource("pods/exec"), "", "create") != nil:
		skip(noExec)
	default:
		p.Actions = append(p.Actions, readInside)
		p.Collectors = append(p.Collectors, func(ctx context.Context, run Run) Collector {
			config := inside.Config{Client: in.Client, Epoch: run.Epoch(), Record: run.Record}
			return &insideCollector{run: run, view: inside.NewView(ctx, config), began: time.Now()}
		})
	}
	return nil
}

type insideCollector struct {
	run   Run
	view  *inside.View
	began time.Time
}

func (c *insideCollector) Step(_ context.Context, stage Stage) (waiting string, end *recording.End) {
	if stage == Ended {
		c.view.Close()
		return "", nil
	}
	c.view.Update(c.run.Pods(), time.Since(c.run.LastDrop()) < droppingFor)
	if stage == Baseline && time.Since(c.began) < attachWait && c.view.Attaching() {
		return "starting the inside view", nil
	}
	return "", nil
}
