package probe

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/inside"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	witnessAction = "read the pods' TCP counters with sh before the trigger"
	// readEvery is the shortest period of the kubelet's probes, so that each interval has about as many.
	readEvery = time.Second
	// These count intervals. Under load, more are taken while the pods seem to get none of it.
	intervalsAtRest, intervalsUnderLoad, mostIntervals = 2, 2, 5
)

// planReach decides whether to read the pods' counters, and notes what the load cannot see.
func (p *Plan) planReach(ctx context.Context, outside, local bool) error {
	client, witness := p.workload.Client, p.options.Witness
	p.Header.Load.Limits = p.route.Limits
	if local && !outside {
		p.Header.Load.Limits = slices.Concat(p.route.Limits, sidecarLimit("rollprobe's own", p.ownMeshProxies(ctx)))
	}
	// From outside, even the address of the pods' own Service may be some other machine's.
	routeShows := p.route.Kind == recording.Direct && !outside && len(p.route.Limits) == 0
	switch {
	case p.cluster.monitoring:
		p.unread = "the exporter runs nothing in a pod"
	case witness == "off":
		p.unread = "--witness is off"
	case routeShows && witness != "on":
	case client.Require(ctx, core.Resource("pods/exec"), "", "create") == nil:
		p.Witness = witnessAction
	case witness == "on":
		return fmt.Errorf("--witness on needs the permission to create pods/exec in namespace %s: ask for it "+
			"('rollprobe manifests rbac --witness on' prints a role)", client.Namespace)
	default:
		p.unread = "there is no permission to create pods/exec, which 'rollprobe manifests rbac --witness on' adds"
	}
	return nil
}

// meshProxy matches the sidecars of Istio, Linkerd, Kuma, Consul and App Mesh. A CI runner's pod has other helpers too.
var meshProxy = regexp.MustCompile(`^(istio-proxy|linkerd-proxy|kuma-sidecar|consul-dataplane|envoy(-sidecar)?)$`)

// ownMeshProxies looks at the pod that this process runs in, if that is in the workload's namespace.
func (p *Plan) ownMeshProxies(ctx context.Context) (names []string) {
	client := p.workload.Client
	host, _ := os.Hostname() // with none, no pod is found
	pods, err := client.CoreV1().Pods(client.Namespace).List(ctx, meta.ListOptions{FieldSelector: "metadata.name=" + host})
	if err != nil || len(pods.Items) != 1 {
		return nil
	}
	for _, container := range workload.DescribePod(&pods.Items[0].Spec, intstr.IntOrString{}).Containers {
		if meshProxy.MatchString(container.Name) {
			names = append(names, container.Name)
		}
	}
	return names
}

func sidecarLimit(whose string, sidecars []string) []string {
	if len(sidecars) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The sidecar %s was injected into %s pod. A mesh's proxy may retry a failed request, and so hide a drop "+
		"that a client outside the mesh would get: turn injection off for that pod.", strings.Join(sidecars, ", "), whose)}
}

// reachCheck compares what the pods receive at rest and under load.
type reachCheck struct {
	counters *inside.Counters
	// pods names those that were there at first.
	pods   []string
	atRest int
	// firstOK and lastOK count the good answers at the first and the latest reading under load.
	firstOK, lastOK int
	nextRead        time.Time
}

func (r *run) podNames() (names []string) {
	for _, pod := range r.watcher.Pods() {
		names = append(names, pod.Name)
	}
	return names
}

// readAtRest takes the readings that come before the load. It gives way to a rollout that someone else begins.
func (r *run) readAtRest(ctx context.Context) *recording.End {
	if r.unread != "" {
		r.recorder.Fact(recording.Fact{Counters: &recording.Counters{Problem: r.unread}})
	}
	if r.Witness == "" {
		return nil
	}
	const waiting = "reading the pods' counters at rest"
	r.report(Progress{Phase: "prepare", Waiting: waiting})
	r.reach = &reachCheck{pods: r.podNames(), counters: inside.Open(ctx, r.workload.Client, r.watcher.Pods())}
	for c := r.reach; c.atRest <= intervalsAtRest; {
		s := r.watcher.Snapshot(time.Now())
		if s.Changes > r.changes || !time.Now().Before(c.nextRead) && !c.read(ctx) {
			r.endReach()
			return nil
		}
		c.atRest, s.Waiting = c.counters.Readings(), waiting
		if end := r.observe(ctx, "prepare", s); end != nil {
			return end
		}
	}
	r.reach.nextRead = time.Time{}
	return nil
}

func (c *reachCheck) read(ctx context.Context) bool {
	c.nextRead = time.Now().Add(readEvery)
	return c.counters.Read(ctx)
}

// readUnderLoad takes a reading if one is due. Once it has enough it ends the check, with an End if the load missed the pods.
func (r *run) readUnderLoad(ctx context.Context) *recording.End {
	c := r.reach
	if c == nil || time.Now().Before(c.nextRead) || r.recorder.count().ok == 0 {
		return nil
	}
	c.lastOK = r.recorder.count().ok
	readable := c.read(ctx)
	// Counted after the first reading and before the last, the answers are no more than came between them.
	if c.counters.Readings() == c.atRest+1 {
		c.firstOK = r.recorder.count().ok
	}
	sum := c.sum(r)
	// A pod that came meanwhile may have had the load.
	complete := slices.Equal(c.pods, r.podNames())
	switch intervals := len(sum.Load); {
	case !readable:
	case intervals < intervalsUnderLoad, intervals < mostIntervals && complete && sum.Flat():
		return nil
	}
	if r.endReach(); complete && sum.Missed() {
		return &recording.End{Abort: recording.LoadMissedPods}
	}
	return nil
}

// endReach records what has been read, and leaves the pods.
func (r *run) endReach() {
	if c := r.reach; c != nil {
		c.counters.Close()
		r.recorder.Fact(recording.Fact{At: time.Since(r.epoch), Counters: new(c.sum(r).Counters)})
		r.reach = nil
	}
}

// sum counts answers for each target, as only one of several may lead to these pods.
func (c *reachCheck) sum(r *run) inside.Sum {
	return c.counters.Sum(c.atRest, float64(max(0, c.lastOK-c.firstOK))/float64(len(r.Header.Load.Targets)))
}
