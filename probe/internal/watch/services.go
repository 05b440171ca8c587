package watch

import (
	"context"
	"reflect"
	"slices"
	"time"

	autoscaling "k8s.io/api/autoscaling/v2"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	listServicesEvery    = 500 * time.Millisecond
	listAutoscalersEvery = 2 * time.Second
)

// PollRelated follows the Services on the route and the workload's autoscaler, until Stop. It polls, as a run's role
// need not allow watching them.
func (w *Watcher) PollRelated() {
	ctx, stopPolling := context.WithCancel(context.Background())
	stopStreams := w.stop
	w.stop = func() { stopPolling(); stopStreams() }
	for _, service := range w.route.Crossed() {
		w.running.Go(func() { w.pollService(ctx, service) })
	}
	w.running.Go(func() { w.pollAutoscaler(ctx) })
}

// poll calls list until it returns false or ctx ends.
func poll(ctx context.Context, every time.Duration, list func(context.Context) bool) {
	for {
		listing, cancel := context.WithTimeout(ctx, watchLength)
		again := list(listing)
		if cancel(); !again {
			return
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return
		}
	}
}

func (w *Watcher) pollService(ctx context.Context, service *core.Service) {
	api := w.workload.Client.CoreV1().Services(service.Namespace)
	isIt := func(other core.Service) bool { return other.UID == service.UID && other.DeletionTimestamp == nil }
	seen, last := w.epoch, recording.Service{}
	// The load's port is the one that led to the route's target port at the start.
	port := slices.IndexFunc(service.Spec.Ports, func(p core.ServicePort) bool { return p.TargetPort == w.route.TargetPort })
	poll(ctx, listServicesEvery, func(ctx context.Context) bool {
		asked := time.Now()
		list, err := api.List(ctx, meta.ListOptions{FieldSelector: "metadata.name=" + service.Name})
		if err != nil {
			return true // the watch streams record an outage
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		i := slices.IndexFunc(list.Items, isIt)
		if i < 0 {
			w.deletedServices = append(slices.Clone(w.deletedServices), service.Name)
			w.noteDeleted("service/"+service.Name, seen)
			return false
		}
		now := recording.Service{Name: service.Name, Selector: list.Items[i].Spec.Selector}
		for _, p := range list.Items[i].Spec.Ports {
			if port >= 0 && p.Port == service.Spec.Ports[port].Port {
				now.TargetPort = p.TargetPort.String()
			}
		}
		if service == w.route.Backend && !reflect.DeepEqual(now, last) {
			last = now
			w.emit(recording.Fact{Service: &now})
		}
		seen = asked
		return true
	})
}

// pollAutoscaler gives up silently where listing is forbidden, as the autoscaler only adds to the advice.
func (w *Watcher) pollAutoscaler(ctx context.Context) {
	api := w.workload.Client.AutoscalingV2().HorizontalPodAutoscalers(w.workload.Client.Namespace)
	scalesIt := func(hpa autoscaling.HorizontalPodAutoscaler) bool {
		return hpa.Spec.ScaleTargetRef.Kind == w.workload.Kind.Name && hpa.Spec.ScaleTargetRef.Name == w.workload.Name
	}
	var last recording.Autoscaler
	poll(ctx, listAutoscalersEvery, func(ctx context.Context) bool {
		list, err := api.List(ctx, meta.ListOptions{})
		if err != nil {
			return !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)
		}
		now := last
		now.Gone = last.Name != ""
		if i := slices.IndexFunc(list.Items, scalesIt); i >= 0 {
			spec := list.Items[i].Spec
			now = recording.Autoscaler{Name: list.Items[i].Name, Min: int(ptr.Deref(spec.MinReplicas, 1)), Max: int(spec.MaxReplicas)}
		}
		if now != last {
			last = now
			w.emit(recording.Fact{Autoscaler: &now})
		}
		return true
	})
}

func (w *Watcher) noteDeleted(object string, lastSeen time.Time) {
	w.record(recording.Fact{At: max(0, lastSeen.Sub(w.epoch)), Deleted: &recording.Deleted{Object: object}})
}
