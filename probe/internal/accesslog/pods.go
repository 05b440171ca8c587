package accesslog

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// listEvery is how soon a new pod or a broken stream is noticed. No line is lost by that, as a stream starts from an earlier time.
const listEvery = time.Second

// podLogs reads the logs of all containers in a workload's pods, as the proxy may be a sidecar.
type podLogs struct {
	workload *workload.Workload
	log      *log
	since    time.Time
}

// stream is one run of one container.
type stream struct {
	pod, container string
	running        bool
	// last is the time of the last line read, by the node's clock.
	last time.Time
	// busy is set while it is being read, and stays set once it has been read to its end.
	busy atomic.Bool
}

// list returns the containers that have started, by their IDs.
func (p podLogs) list(ctx context.Context) map[string]*stream {
	bounded, cancel := p.workload.Client.Bound(ctx)
	defer cancel()
	client, streams := p.workload.Client, map[string]*stream{}
	pods, err := client.CoreV1().Pods(client.Namespace).List(bounded, meta.ListOptions{LabelSelector: p.workload.Selector.String(), ResourceVersion: "0"})
	if ctx.Err() != nil {
		return nil
	}
	if p.log.noteTrouble("its pods", err); err != nil {
		return nil
	}
	for _, pod := range pods.Items {
		// Among the init containers, only a native sidecar is still running.
		sidecars := slices.DeleteFunc(pod.Status.InitContainerStatuses, func(c core.ContainerStatus) bool { return c.State.Running == nil })
		for _, c := range slices.Concat(pod.Status.ContainerStatuses, sidecars) {
			if c.ContainerID != "" && c.State.Waiting == nil && p.workload.Owns(&pod) && pod.Status.Phase != core.PodFailed {
				streams[c.ContainerID] = &stream{pod: pod.Name, container: c.Name, running: c.State.Running != nil}
			}
		}
	}
	return streams
}

func (p podLogs) readOnce(ctx context.Context) {
	for _, s := range p.list(ctx) {
		p.read(ctx, s, false)
	}
}

// follow returns when ctx has ended.
func (p podLogs) follow(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	for known := map[string]*stream{}; ctx.Err() == nil; {
		for id, listed := range p.list(ctx) {
			if known[id] == nil {
				known[id] = listed
			}
			if s := known[id]; s.busy.CompareAndSwap(false, true) {
				readers.Go(func() { s.busy.Store(p.read(ctx, s, true) && !listed.running) })
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(listEvery):
		}
	}
}

// read takes a container's lines after those that it has had, and reports whether it came to their end.
func (p podLogs) read(ctx context.Context, s *stream, follow bool) bool {
	options, resumed := &core.PodLogOptions{Container: s.container, Follow: follow, Timestamps: true}, s.last
	if resumed.IsZero() {
		// An age does not depend on the node's clock.
		options.SinceSeconds = new(max(0, int64(time.Since(p.since).Seconds())) + 2)
	} else {
		options.SinceTime = &meta.Time{Time: resumed}
	}
	client, part := p.workload.Client, "pod/"+s.pod+", container "+s.container
	body, err := client.CoreV1().Pods(client.Namespace).GetLogs(s.pod, options).Stream(ctx)
	if err == nil {
		defer func() { _ = body.Close() }()
		p.log.noteTrouble(part, nil)
		err = eachLine(body, func(line []byte) {
			stamp, text, _ := bytes.Cut(line, []byte(" "))
			// SinceTime is in whole seconds, so some lines come again.
			if at, err := time.Parse(time.RFC3339Nano, string(stamp)); err == nil && at.After(resumed) {
				s.last = at
				p.log.read(text, s.pod)
			}
		})
	}
	// The API server says NotFound or BadRequest of a pod or container that has just gone.
	if err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) && !apierrors.IsBadRequest(err) {
		p.log.noteTrouble(part, err)
	}
	return err == nil
}
