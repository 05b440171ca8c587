package inside

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// mostAttaching limits the execs that start at once, as each costs its node more than many readings.
	mostAttaching = 4
	// startingFor is how long after it has turned ready a pod still counts as starting.
	startingFor = 3 * time.Second
	// cpuShare is the part of a core, or of a container's lower limit, that its readings may use.
	cpuShare = 0.1
	// leastMemory leaves room for an exec, which runc starts within the container's limit. CRI-O allows 12 MiB for that.
	leastMemory = 32 << 20
)

// View reads the processes and listeners of a workload's containers. Its methods are for one goroutine.
type View struct {
	Config
	exec      func(pod, container string) execFunc
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	attaching chan struct{}
	pods      map[types.UID]*viewedPod
}

type Config struct {
	Client *cluster.Client
	// Epoch is the start of the recording. Record is called from several goroutines.
	Epoch  time.Time
	Record func(recording.Fact)
	// Connections, if it is set, is given the pods' socket tables.
	Connections *Connections
}

type viewedPod struct {
	object *core.Pod
	// unreadyAt is the latest time at which it was not ready.
	unreadyAt time.Time
	// containers has the latest run of each container, and ids the runtime's id for that run.
	containers map[string]*container
	ids        map[string]string
	// pending has the ephemeral containers, by their targets' names.
	pending map[string]ephemeral
	sockets socketTable
	// passedOver is set once it is on record that too many other pods are read.
	passedOver bool
}

// NewView reads nothing until Update. Call Close.
func NewView(ctx context.Context, config Config) *View {
	v := &View{Config: config, attaching: make(chan struct{}, mostAttaching), pods: map[types.UID]*viewedPod{}}
	v.exec = func(pod, container string) execFunc { return execIn(v.Client, pod, container) }
	v.ctx, v.stop = context.WithCancel(ctx)
	return v
}

// Update attaches to the containers that have started, in the background, and sets how often each is read.
func (v *View) Update(pods []*core.Pod, dropping bool) {
	listed := map[types.UID]bool{}
	for _, pod := range pods {
		if listed[pod.UID] = true; v.pods[pod.UID] == nil {
			v.pods[pod.UID] = &viewedPod{containers: map[string]*container{}, ids: map[string]string{}, pending: map[string]ephemeral{}}
		}
		v.pods[pod.UID].object = pod
	}
	attached := 0
	for uid, p := range v.pods {
		if p.attached() {
			attached++
		} else if !listed[uid] {
			delete(v.pods, uid)
		}
		// A pod that was deleted by force runs on, so its shells are left to end with it.
		for _, c := range p.containers {
			if !listed[uid] {
				c.listed.Store(false)
				c.setPace(whileStopping)
			}
		}
	}
	for _, pod := range pods {
		p := v.pods[pod.UID]
		was := p.attached()
		if v.updatePod(p, was || attached < mostPods, dropping); !was && p.attached() {
			attached++
		}
	}
}

func (p *viewedPod) attached() bool {
	for _, c := range p.containers {
		if !c.done.Load() {
			return true
		}
	}
	return false
}

func (p *viewedPod) pace(dropping bool) time.Duration {
	if workload.PodCondition(p.object, core.PodReady).Status != core.ConditionTrue {
		p.unreadyAt = time.Now()
	}
	switch {
	case p.object.DeletionTimestamp != nil:
		return whileStopping
	case time.Since(p.unreadyAt) < startingFor:
		return whileStarting
	case dropping:
		return whileDropping
	}
	return 0
}

func (v *View) updatePod(p *viewedPod, hasRoom, dropping bool) {
	pod, every := p.object, p.pace(dropping)
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	for _, spec := range lasting(pod) {
		i := slices.IndexFunc(statuses, func(s core.ContainerStatus) bool { return s.Name == spec.Name && s.State.Running != nil })
		v.attachEphemeral(p, spec)
		c := p.containers[spec.Name]
		switch {
		case i < 0 || c != nil && (statuses[i].ContainerID == p.ids[spec.Name] || !c.done.Load()):
		case hasRoom:
			c = v.newContainer(p, spec)
			p.containers[spec.Name], p.ids[spec.Name] = c, statuses[i].ContainerID
			v.start(c, unreadable(pod, spec))
		case !p.passedOver:
			p.passedOver = true
			v.problem(pod, spec.Name, fmt.Sprintf("only %d pods are read at a time", mostPods))
		}
		if c != nil {
			c.listed.Store(i >= 0 && statuses[i].ContainerID == p.ids[spec.Name])
			c.readSockets.Store(dropping || pod.DeletionTimestamp != nil)
			c.noteDeletion(pod, spec)
			c.setPace(every)
		}
	}
}

func (v *View) problem(pod *core.Pod, container, text string) {
	v.Record(recording.Fact{Inside: &recording.Inside{Pod: string(pod.UID), Container: container, Problem: text}})
}

// lasting lists the containers that run for the life of the pod.
func lasting(pod *core.Pod) []core.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c core.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != core.ContainerRestartPolicyAlways
	})
	return slices.Concat(pod.Spec.Containers, sidecars)
}

// unreadable says why no shell may be started in a container, or is empty.
func unreadable(pod *core.Pod, spec core.Container) string {
	switch memory := spec.Resources.Limits.Memory().Value(); {
	case pod.Spec.HostPID:
		return "it shares its node's processes"
	case memory > 0 && memory < leastMemory:
		return fmt.Sprintf("its memory limit is under %d MiB, which leaves no room for a shell", leastMemory>>20)
	}
	return ""
}

func (v *View) newContainer(p *viewedPod, spec core.Container) *container {
	pod := p.object
	c := &container{
		view: v, pod: string(pod.UID), name: spec.Name, exec: v.exec(pod.Name, spec.Name), cpuShare: cpuShare, changed: make(chan struct{}, 1),
	}
	c.listed.Store(true)
	if shared := pod.Spec.ShareProcessNamespace; shared != nil && *shared {
		c.scope = sameContainer
	}
	if limit := spec.Resources.Limits.Cpu().AsApproximateFloat64(); limit > 0 {
		c.cpuShare *= min(1, limit)
	}
	if pod.Spec.HostNetwork {
		c.ports = []int{}
		for _, other := range lasting(pod) {
			for _, port := range other.Ports {
				c.ports = append(c.ports, int(port.ContainerPort))
			}
		}
	} else if v.Connections != nil {
		c.sockets = &p.sockets
	}
	return c
}

// start follows a container, unless there is a problem to record instead.
func (v *View) start(c *container, problem string) {
	if problem == "" {
		v.running.Go(func() { c.follow(v.ctx) })
		return
	}
	c.record(recording.Inside{Problem: problem})
	c.tried.Store(true)
	c.done.Store(true)
}

// Attaching reports whether some container has neither been read nor found unreadable.
func (v *View) Attaching() bool {
	for _, p := range v.pods {
		if len(p.pending) > 0 {
			return true
		}
		for _, c := range p.containers {
			if !c.tried.Load() {
				return true
			}
		}
	}
	return false
}

// Close ends the shells, and records the drops that were found in the socket tables. Nothing is recorded after it returns.
func (v *View) Close() {
	v.stop()
	v.running.Wait()
	if v.Connections == nil {
		return
	}
	for _, accepted := range v.Connections.Accepted() {
		v.Record(recording.Fact{Accepted: &accepted})
	}
}
