package watch

import (
	"context"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/recording"
)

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

const (
	listServicesEvery = 500 * time.Millisecond
	// deliveryTime is how long a watch may take to deliver a change.
	deliveryTime = 100 * time.Millisecond
)

// WatchForDeletedServices notices the deletion of the Services on the route, until Stop. It polls, as a run's role
// need not allow watching them.
func (w *Watcher) WatchForDeletedServices() {
	ctx, stopPolling := context.WithCancel(context.Background())
	stopStreams := w.stop
	w.stop = func() { stopPolling(); stopStreams() }
	for _, service := range w.route.Crossed() {
		w.running.Go(func() { w.awaitDeletion(ctx, service) })
	}
}

func (w *Watcher) awaitDeletion(ctx context.Context, service *core.Service) {
	api := w.workload.Client.CoreV1().Services(service.Namespace)
	isIt := func(other core.Service) bool { return other.UID == service.UID && other.DeletionTimestamp == nil }
	for seen := w.epoch; ; {
		asked := time.Now()
		listing, cancel := context.WithTimeout(ctx, watchLength)
		list, err := api.List(listing, meta.ListOptions{FieldSelector: "metadata.name=" + service.Name})
		cancel()
		switch {
		case err != nil: // the watch streams record an outage
		case slices.ContainsFunc(list.Items, isIt):
			seen = asked
		default:
			w.mu.Lock()
			defer w.mu.Unlock()
			w.deletedServices = append(slices.Clone(w.deletedServices), service.Name)
			w.noteDeleted("service/"+service.Name, seen)
			return
		}
		select {
		case <-time.After(listServicesEvery):
		case <-ctx.Done():
			return
		}
	}
}

// lastSeen is the latest time at which a stream is known to have been current.
func (w *Watcher) lastSeen(resource string) time.Time {
	if gap, open := w.gaps[resource]; open {
		return w.epoch.Add(gap.From)
	}
	return time.Now().Add(-deliveryTime)
}

func (w *Watcher) noteDeleted(object string, lastSeen time.Time) {
	w.record(recording.Fact{At: max(0, lastSeen.Sub(w.epoch)), Deleted: &recording.Deleted{Object: object}})
}
