// Package watch follows a workload, its pods, their endpoints and their events, and turns each
// change into a fact. Facts are stamped on arrival: the API's own times are whole seconds,
// on other machines' clocks.
package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

type Watcher struct {
	workload *workload.Workload
	route    *route.Route
	epoch    time.Time
	record   func(recording.Fact)
	onPods   func([]podcheck.Pod)
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	initial bool
	state   workload.State
	// replaced is set once an object with another UID has had the workload's name.
	deleted, replaced bool
	// changes counts the edits that start a rollout, and changedAt is the time of the latest.
	changedAt time.Time
	changes   int
	templates []template
	// deletedServices names those that PollRelated has found gone.
	deletedServices []string
	pods            map[types.UID]*pod
	slices          map[types.UID][]recording.Endpoint
	endpoints       map[string]recording.Endpoint
	gaps            map[string]recording.Gap
	// createFailure is the message of the controller's latest FailedCreate event, until it creates a pod.
	createFailure string
}

// Allow adds the permissions that a watch needs, beside those for the workload. serviceVerbs are what it may do with Services.
func Allow(r *cluster.Rules, serviceVerbs string) {
	r.Allow("list watch", "", "pods events")
	r.Allow(serviceVerbs, "", "services")
	r.Allow("list watch", discovery.GroupName, "endpointslices")
}

func Permitted(ctx context.Context, w *workload.Workload) error {
	if err := w.Client.Require(ctx, core.Resource("pods"), "", "list", "watch"); err != nil {
		return err
	}
	if err := w.Client.Require(ctx, discovery.Resource("endpointslices"), "", "list", "watch"); err != nil {
		return err
	}
	return w.Client.Require(ctx, w.Kind.Resource.GroupResource(), w.Name, "list", "watch")
}

// Start records the present state, and then every change until Stop. onPods gets each new list
// of the pods that have an address. Neither callback may call the Watcher.
func Start(ctx context.Context, target *workload.Workload, path *route.Route, epoch time.Time,
	record func(recording.Fact), onPods func([]podcheck.Pod)) (*Watcher, error) {
	w := &Watcher{
		workload: target, route: path, epoch: epoch, record: record, onPods: onPods, initial: true,
		pods: map[types.UID]*pod{}, slices: map[types.UID][]recording.Endpoint{}, gaps: map[string]recording.Gap{},
	}
	client := target.Client
	listing, cancel := client.Bound(ctx)
	defer cancel()
	var streams []*stream
	for _, s := range w.streams() {
		w.connect(s)
		err := client.Explain("list "+s.resource, s.relist(listing))
		if s.resource == "events" && err == nil {
			err = client.Require(listing, core.Resource("events"), "", "watch")
		}
		switch {
		case err == nil:
			streams = append(streams, s)
		case s.resource == "events" && ctx.Err() == nil:
			w.emit(recording.Fact{Note: &recording.Note{Text: fmt.Sprintf("Events are left out: %v.", err)}})
		default:
			return nil, err
		}
	}
	w.initial = false
	// The watch goes on after an interrupt, while the last requests drain.
	ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, s := range streams {
		s.currentAt = time.Now()
		w.running.Go(func() { s.run(ctx) })
	}
	return w, nil
}

func (w *Watcher) streams() []*stream {
	client, namespace := w.workload.Client, w.workload.Client.Namespace
	pods, events := client.CoreV1().Pods(namespace), client.CoreV1().Events(namespace)
	endpoints := client.DiscoveryV1().EndpointSlices(namespace)
	streams := []*stream{{
		resource: w.workload.Kind.Resource.Resource, options: meta.ListOptions{FieldSelector: "metadata.name=" + w.workload.Name},
		list: listing(w.workload.API().List), watch: w.workload.API().Watch,
		apply: func(o runtime.Object, gone bool) { w.applyWorkload(o.(*unstructured.Unstructured), gone) },
	}, {
		resource: "pods", options: meta.ListOptions{LabelSelector: w.workload.Selector.String()},
		list: listing(pods.List), watch: pods.Watch,
		apply: func(o runtime.Object, gone bool) { w.applyPod(o.(*core.Pod), gone) },
	}, {
		resource: "events", list: listing(events.List), watch: events.Watch,
		apply: w.eventApplier(), ignoreDeletes: true,
	}}
	if w.route.Backend == nil {
		return streams
	}
	return append(streams, &stream{
		resource: "endpointslices", options: meta.ListOptions{LabelSelector: discovery.LabelServiceName + "=" + w.route.Backend.Name},
		list: listing(endpoints.List), watch: endpoints.Watch,
		apply: func(o runtime.Object, gone bool) { w.applySlice(o.(*discovery.EndpointSlice), gone) },
	})
}

func listing[L runtime.Object](list func(context.Context, meta.ListOptions) (L, error),
) func(context.Context, meta.ListOptions) (runtime.Object, error) {
	return func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) { return list(ctx, options) }
}

// connect sets the stream's callbacks, each of which takes the watcher's lock.
func (w *Watcher) connect(s *stream) {
	apply := s.apply
	s.hangup = w.workload.Client.Hangup
	s.apply = func(object runtime.Object, gone bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		apply(object, gone)
	}
	s.interrupted = func(since time.Time, cause error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, open := w.gaps[s.resource]; !open {
			w.gaps[s.resource] = recording.Gap{From: since.Sub(w.epoch), Resource: s.resource, Reason: redact.Text(cause.Error())}
		}
	}
	s.resumed = func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.closeGap(s.resource)
	}
}

func (w *Watcher) closeGap(resource string) {
	if gap, open := w.gaps[resource]; open {
		delete(w.gaps, resource)
		w.emit(recording.Fact{Gap: &gap})
	}
}

func (w *Watcher) emit(facts ...recording.Fact) {
	now := time.Since(w.epoch)
	for _, fact := range facts {
		fact.At, fact.Initial = now, w.initial
		w.record(fact)
	}
}

// MarkReadyPodsOld stops counting the ready pods as new, so that the next rollout starts from them.
func (w *Watcher) MarkReadyPodsOld() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pods {
		if p.fact.Ready {
			p.created = time.Time{}
		}
	}
	w.onPods(w.addressedPods())
}

// Stop ends the watch. No fact is recorded after it returns.
func (w *Watcher) Stop() {
	w.stop()
	w.running.Wait()
	for resource := range w.gaps {
		w.closeGap(resource)
	}
}

// Pods returns the workload's pods that have not finished, sorted by name. They must not be changed.
func (w *Watcher) Pods() (pods []*core.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.pods {
		if !finished(p.object) {
			pods = append(pods, p.object)
		}
	}
	slices.SortFunc(pods, func(a, b *core.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// Service calls changed for each later update of service, and for its deletion, until ctx ends.
func Service(ctx context.Context, client *cluster.Client, service *core.Service, changed func(gone bool)) {
	api := client.CoreV1().Services(client.Namespace)
	s := &stream{
		resource: "services", options: meta.ListOptions{FieldSelector: "metadata.name=" + service.Name},
		list: listing(api.List), watch: api.Watch, hangup: client.Hangup,
		apply: func(o runtime.Object, gone bool) { changed(gone || o.(*core.Service).DeletionTimestamp != nil) },
		// The workload's own streams record an outage.
		interrupted: func(time.Time, error) {}, resumed: func() {},
		known: map[types.UID]lastState{service.UID: {service.ResourceVersion, service}}, currentAt: time.Now(),
	}
	s.run(ctx)
}

// deliveryTime is how long a watch may take to deliver a change.
const deliveryTime = 100 * time.Millisecond

// lastSeen is the latest time at which a stream is known to have been current.
func (w *Watcher) lastSeen(resource string) time.Time {
	if gap, open := w.gaps[resource]; open {
		return w.epoch.Add(gap.From)
	}
	return time.Now().Add(-deliveryTime)
}
