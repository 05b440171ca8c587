package evidence

import (
	"context"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/inside"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	readCounters = "read the pods' TCP counters with sh before the trigger"
	noExec       = "there is no permission to create pods/exec, which 'rollprobe manifests rbac --witness on' adds"
	// readEvery is the shortest period of the kubelet's probes, so that each interval holds about the same number of them.
	readEvery = time.Second
	// Under load, up to mostIntervals are read while the pods seem to get none of it.
	intervalsAtRest, intervalsUnderLoad, mostIntervals = 2, 2, 5
)

// counters are the pods' TCP counters, which show whether the load reaches them.
var counters = Source{
	plan:    planCounters,
	preview: readCounters + ", unless the route shows that load reaches them",
}

func planCounters(ctx context.Context, in Context, p *Plan) error {
	skip := func(why string) {
		p.Facts = append(p.Facts, recording.Fact{Counters: &recording.Counters{Problem: why}})
	}
	// From outside the cluster, even the address of the pods' own Service may belong to some other machine.
	routeShowsReach := in.Route.Hop == recording.Direct && !in.Outside && len(in.Route.Limits) == 0
	switch when := in.Options.Witness; {
	case in.ReadOnly:
		skip("the exporter runs nothing in a pod")
	case when == "off":
		skip("--witness is off")
	case routeShowsReach && when != "on":
	case in.Client.Require(ctx, core.Resource("pods/exec"), "", "create") == nil:
		targets := len(p.Sender.Load.Targets)
		p.Actions = append(p.Actions, readCounters)
		p.Collectors = append(p.Collectors, func(ctx context.Context, run Run) Collector {
			run.ShowWaiting(readingCounters)
			return &reachCheck{run: run, targets: targets, pods: podNames(run), counters: inside.Open(ctx, in.Client, run.Pods())}
		})
	case when == "on":
		return fmt.Errorf("--witness on needs the permission to create pods/exec in namespace %s: ask for it "+
			"('rollprobe manifests rbac --witness on' prints a role)", in.Client.Namespace)
	default:
		skip(noExec)
	}
	return nil
}

const readingCounters = "reading the pods' counters at rest"

// reachCheck compares what the pods receive before the load and during it.
type reachCheck struct {
	run      Run
	targets  int
	counters *inside.Counters
	// pods names the pods that were there at the start.
	pods []string
	// atRest counts the readings taken before the load.
	atRest int
	// firstOK and lastOK count the good answers at the first and the latest reading under load.
	firstOK, lastOK int
	nextRead        time.Time
	closed          bool
}

func podNames(run Run) (names []string) {
	for _, pod := range run.Pods() {
		names = append(names, pod.Name)
	}
	return names
}

func (c *reachCheck) Step(ctx context.Context, stage Stage) (waiting string, end *recording.End) {
	switch due := !c.closed && !time.Now().Before(c.nextRead); {
	case stage > Baseline:
		c.close()
	case stage == BeforeLoad && c.atRest > intervalsAtRest:
		c.nextRead = time.Time{}
		return "", nil
	case stage == BeforeLoad && due:
		if c.read(ctx) {
			c.atRest++
		} else {
			c.close()
		}
	case due && c.run.GoodAnswers() > 0:
		end = c.readUnderLoad(ctx)
	}
	if c.closed {
		return "", end
	}
	return readingCounters, nil
}

func (c *reachCheck) read(ctx context.Context) bool {
	c.nextRead = time.Now().Add(readEvery)
	return c.counters.Read(ctx)
}

// readUnderLoad takes a reading, and closes the check once there are enough. It returns an End if the load missed the pods.
func (c *reachCheck) readUnderLoad(ctx context.Context) *recording.End {
	// firstOK is counted after its reading and lastOK before its own, so that their difference is never too high.
	c.lastOK = c.run.GoodAnswers()
	readable := c.read(ctx)
	if c.counters.Readings() == c.atRest+1 {
		c.firstOK = c.run.GoodAnswers()
	}
	// A pod that has started since is not read, and may have taken the load.
	sum, allRead := c.sum(), slices.Equal(c.pods, podNames(c.run))
	if intervals := len(sum.Load); readable && (intervals < intervalsUnderLoad || intervals < mostIntervals && allRead && sum.Flat()) {
		return nil
	}
	if c.close(); allRead && sum.Missed() {
		return &recording.End{Abort: recording.LoadMissedPods}
	}
	return nil
}

// close ends the shells in the pods, and records what has been read.
func (c *reachCheck) close() {
	if !c.closed {
		c.closed = true
		c.counters.Close()
		c.run.Record(recording.Fact{Counters: new(c.sum().Counters)})
	}
}

// sum counts the answers of one target, as the others may lead to other pods.
func (c *reachCheck) sum() inside.Sum {
	return c.counters.Sum(c.atRest, float64(max(0, c.lastOK-c.firstOK))/float64(c.targets))
}
