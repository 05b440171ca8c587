// Package inside reads what /proc shows from within a workload's pods. It needs a shell there, and no privilege.
package inside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// mostPods limits the exec streams that the API server must keep open.
	mostPods = 32
	// These limit how long a pod that does not answer can delay a run. On the busy lab, an exec takes up to 2 s to start.
	openLimit = 5 * time.Second
	readLimit = 2 * time.Second
)

type Counters struct {
	pods []*podCounter
	// total counts the workload's pods, and problem says why one of them is not read.
	total   int
	problem string
	// times holds the midpoint of each reading.
	times []time.Time
}

type podCounter struct {
	shell  *shell
	pod    *core.Pod
	counts []uint64
	err    error
}

// Open starts a shell in each pod that has one. Call Close.
func Open(ctx context.Context, client *cluster.Client, pods []*core.Pod) *Counters {
	c := &Counters{total: len(pods)}
	if len(pods) > mostPods {
		pods, c.problem = pods[:mostPods], fmt.Sprintf("only %d pods are read", mostPods)
	}
	for _, pod := range pods {
		c.pods = append(c.pods, &podCounter{pod: pod})
	}
	c.each(ctx, openLimit, func(ctx context.Context, p *podCounter) error { return p.open(ctx, client) })
	return c
}

// open tries each container, as they share the pod's network and any one may have a shell.
func (p *podCounter) open(ctx context.Context, client *cluster.Client) error {
	if p.pod.Spec.HostNetwork {
		return errors.New("it shares its node's network")
	}
	err := errors.New("it is not ready")
	// The prober checks a pod that is not ready directly, and that traffic would be taken for load.
	if p.pod.DeletionTimestamp != nil || workload.PodCondition(p.pod, core.PodReady).Status != core.ConditionTrue {
		return err
	}
	for _, status := range slices.Concat(p.pod.Status.ContainerStatuses, p.pod.Status.InitContainerStatuses) {
		if status.State.Running == nil || ctx.Err() != nil {
			continue
		}
		shell := startShell(ctx, execIn(client, p.pod.Name, status.Name), counterScript)
		if _, err = readSegments(ctx, shell); err == nil {
			p.shell = shell
			return nil
		}
		shell.close()
	}
	return err
}

// each calls do for all pods at once. A pod for which it fails is not read again.
func (c *Counters) each(ctx context.Context, limit time.Duration, do func(context.Context, *podCounter) error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var all sync.WaitGroup
	for _, p := range c.working() {
		all.Go(func() { p.err = do(ctx, p) })
	}
	all.Wait()
}

func (c *Counters) working() []*podCounter {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *podCounter) bool { return p.err != nil })
}

// Read takes a reading of every pod. It reports whether any pod is still being read.
func (c *Counters) Read(ctx context.Context) bool {
	began := time.Now()
	c.each(ctx, readLimit, func(ctx context.Context, p *podCounter) error {
		count, err := readSegments(ctx, p.shell)
		switch p.counts = append(p.counts, count); {
		case err != nil:
			return err
		case count == 0 && p.pod.Spec.RuntimeClassName != nil:
			return errors.New("its sandbox may keep no TCP counters")
		case count < p.counts[0]/2:
			return errors.New("its counters began again")
		}
		return nil
	})
	c.times = append(c.times, began.Add(time.Since(began)/2))
	return len(c.working()) > 0
}

func (c *Counters) Readings() int { return len(c.times) }

// rates gives the segments a second between consecutive readings in the range [from, to).
func (c *Counters) rates(from, to int) (rates []float64) {
	for i := from + 1; i < to; i++ {
		var segments float64
		for _, p := range c.working() {
			segments += float64(p.counts[i]) - float64(p.counts[i-1])
		}
		rates = append(rates, math.Round(10*max(0, segments)/c.times[i].Sub(c.times[i-1]).Seconds())/10)
	}
	return rates
}

func (c *Counters) Close() {
	var all sync.WaitGroup
	for _, p := range c.pods {
		if p.shell != nil {
			all.Go(p.shell.close)
		}
	}
	all.Wait()
}

// Sum summarizes the readings. The first atRest were taken before the load, and answers counts the good answers during the others.
func (c *Counters) Sum(atRest int, answers float64) Sum {
	s := Sum{Counters: recording.Counters{
		Pods: c.total, Read: len(c.working()), Rest: c.rates(0, atRest), Load: c.rates(atRest, len(c.times)), Problem: c.problem,
	}}
	if len(s.Load) > 0 {
		s.length = c.times[len(c.times)-1].Sub(c.times[atRest])
		s.Answers = math.Round(10*answers/s.length.Seconds()) / 10
	}
	for _, p := range c.pods {
		if p.err != nil {
			s.Problem = cmp.Or(s.Problem, redact.Text(p.pod.Name+": "+p.err.Error()))
			continue
		}
		for _, container := range workload.DescribePod(&p.pod.Spec, intstr.IntOrString{}).Containers {
			s.addProbe(container.Readiness)
			s.addProbe(container.Liveness)
		}
	}
	return s
}

// fewestAnswers is how many answers are needed to say that none came from a pod, as their count is uncertain by a few.
const fewestAnswers = 20

type Sum struct {
	recording.Counters
	// length is the time read under load, and fromProbes the fewest segments that the kubelet's probes sent in it.
	length     time.Duration
	fromProbes float64
}

func (s *Sum) addProbe(probe *recording.Probe) {
	if probe == nil || probe.Kind == "exec" {
		return
	}
	// A handshake is two segments in, and a request one more. The close is left out, as it may be a reset.
	least, usual := 3.0, 5.0
	if probe.Kind == "tcp" {
		least, usual = 2, 3
	}
	s.Probes += usual / probe.Period.Seconds()
	s.fromProbes += least * max(0, math.Floor(s.length.Seconds()/probe.Period.Seconds()-0.5))
}

// Flat reports whether the load has made no difference to any pod so far. A proxy may pack several requests
// into one segment, or send these pods only a share, so a twentieth of a segment for each answer is a difference.
func (s Sum) Flat() bool {
	if s.Read < s.Pods || len(s.Load) == 0 {
		return false
	}
	median := slices.Sorted(slices.Values(s.Load))[(len(s.Load)-1)/2]
	return median-s.RestHigh() < s.Answers/20
}

// Missed reports whether the pods also received too little for the answers to be theirs. A request that reaches a pod is
// at least one segment, and other traffic only adds to the count, so this never holds for a busy pod.
func (s Sum) Missed() bool {
	if !s.Flat() {
		return false
	}
	var segments float64
	for _, rate := range s.Load {
		segments += rate * s.length.Seconds() / float64(len(s.Load))
	}
	answers := s.Answers * s.length.Seconds()
	return answers >= fewestAnswers && segments-s.fromProbes < answers/2
}

// counterScript prints the TCP segments that the pod has received, less the resets that it has sent, so that checks
// of a closed port do not count. It uses builtins only, so it starts no process.
const counterScript = `segments() {
	while read -r name _ _ _ _ _ _ _ _ _ in _ _ _ resets _; do
		[ "$name" = Tcp: ] && [ "$in" != InSegs ] && echo $((in - resets))
	done </proc/net/snmp
}`

func readSegments(ctx context.Context, s *shell) (uint64, error) {
	answer, err := s.ask(ctx, "segments")
	if err != nil {
		return 0, err
	}
	count, err := strconv.ParseUint(strings.Join(answer, " "), 10, 64)
	if err != nil {
		return 0, errors.New("it has no TCP counters")
	}
	return count, nil
}
