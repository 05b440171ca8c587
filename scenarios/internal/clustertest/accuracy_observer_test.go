//go:build accuracy

package clustertest

import (
	"bufio"
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// observer gathers, beside a run, what really became of its requests: the nodes' conntrack events, the pods' own logs,
// and the pods' lives. The run is given none of it.
type observer struct {
	at fixture
	// app is the label of the workload's pods.
	app       string
	conntrack []*process
	stop      context.CancelFunc
	readers   sync.WaitGroup

	mu sync.Mutex
	// pods are by address, which the lab never gives out twice.
	pods map[string]*podLife
	// taken has, by request, the address of the pod whose application logged it.
	taken    map[uint64]string
	balanced map[uint64]attempt
}

type podLife struct {
	name    string
	old     bool
	deleted time.Time
	// killed is set if a container ended by SIGKILL.
	killed bool
}

// attempt is the balancer's own account of a failure. See scenarios/lab/balancer.
type attempt struct{ outcome, peer string }

// connection is a new conntrack entry.
type connection struct {
	at           time.Time
	source, peer string
	port         int
}

// observe follows the connections that filter, a list of conntrack's arguments, matches.
func observe(at fixture, app string, filter ...string) *observer {
	ctx, stop := context.WithCancel(at.Context())
	o := &observer{
		at: at, app: app, stop: stop,
		pods: map[string]*podLife{}, taken: map[uint64]string{}, balanced: map[uint64]attempt{},
	}
	for _, node := range []string{"node1", "node2"} {
		command := []string{lab, "on", node, "conntrack", "-E", "-e", "NEW", "-o", "timestamp", "-b", "8000000", "-p", "tcp"}
		o.conntrack = append(o.conntrack, start(at.T, append(command, filter...)...))
	}
	api := kube.CoreV1().Pods(at.namespace)
	first, err := api.List(ctx, meta.ListOptions{})
	if err != nil {
		at.Fatal(err)
	}
	changes, err := api.Watch(ctx, meta.ListOptions{ResourceVersion: first.ResourceVersion})
	if err != nil {
		at.Fatal(err)
	}
	followed := map[string]bool{}
	for i := range first.Items {
		o.notePod(ctx, &first.Items[i], true, followed)
	}
	o.readers.Go(func() {
		for change := range changes.ResultChan() {
			if pod, is := change.Object.(*core.Pod); is && change.Type != watch.Bookmark {
				o.notePod(ctx, pod, false, followed)
			}
		}
		if ctx.Err() == nil {
			at.Error("the watch of pods ended early, so the truth is not whole")
		}
	})
	return o
}

func (o *observer) notePod(ctx context.Context, pod *core.Pod, old bool, followed map[string]bool) {
	app, address := pod.Labels["app"], pod.Status.PodIP
	if address == "" || app != o.app && app != "balancer" {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	life := o.pods[address]
	if life == nil {
		life = &podLife{name: pod.Name, old: old}
	}
	if app == o.app {
		o.pods[address] = life
	}
	if pod.DeletionTimestamp != nil && life.deleted.IsZero() {
		life.deleted = time.Now()
	}
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil && ended.ExitCode == 137 {
			life.killed = true
		}
		if container.State.Running != nil && !followed[container.ContainerID] {
			followed[container.ContainerID] = true
			o.readers.Go(func() { o.readLog(ctx, pod.Name, container.Name, address) })
		}
	}
}

var (
	takenLine    = regexp.MustCompile(`^request "(\d+)"$`)
	balancerLine = regexp.MustCompile(` failure (\d+) (\S+) ([\d.]*)`)
)

// readLog follows a container's log, which is deleted with its pod.
func (o *observer) readLog(ctx context.Context, pod, container, address string) {
	stream, err := kube.CoreV1().Pods(o.at.namespace).GetLogs(pod, &core.PodLogOptions{Container: container, Follow: true}).Stream(ctx)
	if err != nil {
		if ctx.Err() == nil {
			o.at.Errorf("cannot read the log of %s, so the truth is not whole: %v", pod, err)
		}
		return
	}
	defer stream.Close()
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		o.mu.Lock()
		if match := takenLine.FindStringSubmatch(lines.Text()); match != nil {
			o.taken[uint64(number(match[1]))] = address
		} else if match := balancerLine.FindStringSubmatch(lines.Text()); match != nil {
			o.balanced[uint64(number(match[1]))] = attempt{match[2], match[3]}
		}
		o.mu.Unlock()
	}
}

// number reads digits that a pattern has matched.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

var conntrackEvent = regexp.MustCompile(`\[(\d+)\.(\d+)\s*\].*? src=(\S+) \S+ sport=(\d+) .*\[UNREPLIED\] src=(\S+)`)

// finish stops observing, and returns the connections that were made to the workload's pods.
func (o *observer) finish() (made []connection) {
	time.Sleep(1500 * time.Millisecond) // the kubelet looks for new lines in a log once a second
	o.stop()
	o.readers.Wait()
	for _, events := range o.conntrack {
		if strings.Contains(events.stderr.String(), "ENOBUFS") {
			o.at.Error("conntrack lost events, so the truth is not whole")
		}
		for _, m := range conntrackEvent.FindAllStringSubmatch(events.stdout.String(), -1) {
			made = append(made, connection{time.Unix(number(m[1]), number(m[2])*1e3), m[3], m[5], int(number(m[4]))})
		}
	}
	return made
}
