package watch

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

type pod struct {
	fact   recording.Pod
	spec   *recording.PodSpec
	object *core.Pod
	// created is zero for a pod that was there when the watch began.
	created, readySince time.Time
	// lastWarning is the message of its latest warning.
	lastWarning string
}

func (w *Watcher) applyWorkload(object *unstructured.Unstructured, gone bool) {
	w.replaced = w.replaced || object.GetUID() != w.workload.Object.GetUID()
	// A deletion in the foreground leaves the object until its pods are gone.
	if gone = gone || object.GetDeletionTimestamp() != nil; gone && !w.deleted {
		w.noteDeleted(w.workload.String(), w.lastSeen(w.workload.Kind.Resource.Resource))
	}
	if w.deleted = gone; gone {
		return
	}
	before, state := w.state, w.workload.Kind.State(object)
	state.Template = before.Template
	if state.Identity != before.Identity {
		state.Template++
		w.createFailure = ""
	}
	if !w.initial && (state.Identity != before.Identity || state.Gate != before.Gate && !state.Paused) {
		w.changedAt = time.Now()
		w.changes++
	}
	w.rememberTemplate(state)
	if w.state = state; !reflect.DeepEqual(state.Status, before.Status) {
		w.emit(recording.Fact{Status: &state.Status})
	}
}

func (w *Watcher) applyPod(object *core.Pod, gone bool) {
	p := w.pods[object.UID]
	fact := describePod(object, w.workload.Kind.RevisionLabel)
	fact.Gone = gone
	recorded := fact
	if p == nil {
		// A pod that has finished, such as an evicted one, will never take traffic again.
		if gone || !w.workload.Owns(object) || finished(object) {
			return
		}
		p = &pod{spec: workload.DescribePod(&object.Spec, w.route.TargetPort)}
		if w.pods[object.UID] = p; !w.initial {
			p.created, w.createFailure = time.Now(), ""
		}
		recorded.Spec = p.spec
	}
	if p.fact.Deleting {
		// The kubelet's last delete rewrites the grace period.
		fact.Grace, recorded.Grace = p.fact.Grace, p.fact.Grace
	}
	if fact.Ready && !p.fact.Ready {
		p.readySince = time.Now()
	}
	if p.object = object; reflect.DeepEqual(fact, p.fact) {
		return
	}
	if p.fact = fact; gone {
		delete(w.pods, object.UID)
	}
	w.emit(recording.Fact{Pod: &recorded})
	w.onPods(w.addressedPods())
}

func finished(object *core.Pod) bool {
	return object.Status.Phase == core.PodFailed || object.Status.Phase == core.PodSucceeded
}

func describePod(object *core.Pod, revisionLabel string) recording.Pod {
	fact := recording.Pod{
		UID: string(object.UID), Name: object.Name, Revision: object.Labels[revisionLabel], Node: object.Spec.NodeName,
		Deleting: object.DeletionTimestamp != nil,
		Grace:    time.Duration(ptr.Deref(object.DeletionGracePeriodSeconds, 0)) * time.Second,
		Ready:    workload.PodCondition(object, core.PodReady).Status == core.ConditionTrue,
		Evicted:  workload.PodCondition(object, core.DisruptionTarget).Status == core.ConditionTrue,
	}
	for _, address := range object.Status.PodIPs {
		fact.IPs = append(fact.IPs, address.IP)
	}
	for _, status := range slices.Concat(object.Status.ContainerStatuses, object.Status.InitContainerStatuses) {
		state := recording.ContainerState{
			Name: status.Name, Running: status.State.Running != nil, Restarts: int(status.RestartCount),
			Exit: describeExit(status.State.Terminated), LastExit: describeExit(status.LastTerminationState.Terminated),
		}
		if status.State.Waiting != nil {
			state.Waiting = status.State.Waiting.Reason
		}
		fact.Containers = append(fact.Containers, state)
	}
	return fact
}

func describeExit(state *core.ContainerStateTerminated) *recording.Exit {
	if state == nil {
		return nil
	}
	return &recording.Exit{Code: int(state.ExitCode), Reason: state.Reason}
}

func (w *Watcher) addressedPods() []podcheck.Pod {
	var pods []podcheck.Pod
	for _, p := range w.pods {
		address, err := netip.ParseAddr(route.InFamily(w.route.Family, p.fact.IPs...))
		if err != nil || p.spec.Port == 0 {
			continue
		}
		// Checking one port of each other container shows whether the containers stop together.
		ports := []int{p.spec.Port}
		for _, container := range p.spec.Containers {
			if len(p.spec.Containers) > 1 && len(container.Ports) > 0 && !slices.Contains(container.Ports, p.spec.Port) {
				ports = append(ports, container.Ports[0])
			}
		}
		pods = append(pods, podcheck.Pod{
			UID: p.fact.UID, IP: address, Ports: ports,
			Ready: p.fact.Ready, Stopping: p.fact.Deleting,
		})
	}
	return pods
}

// applySlice merges all of the Service's slices, as an endpoint may move between them.
func (w *Watcher) applySlice(slice *discovery.EndpointSlice, gone bool) {
	delete(w.slices, slice.UID)
	for _, endpoint := range slice.Endpoints {
		if gone || string(slice.AddressType) != string(w.route.Family) || len(endpoint.Addresses) == 0 {
			break
		}
		key := endpoint.Addresses[0]
		if endpoint.TargetRef != nil {
			key = cmp.Or(string(endpoint.TargetRef.UID), key)
		}
		ready := ptr.Deref(endpoint.Conditions.Ready, true)
		// Only a terminating endpoint can take traffic without being ready.
		serving := ready || ptr.Deref(endpoint.Conditions.Serving, false) && ptr.Deref(endpoint.Conditions.Terminating, false)
		w.slices[slice.UID] = append(w.slices[slice.UID], recording.Endpoint{Pod: key, Ready: ready, Serving: serving})
	}

	merged := map[string]recording.Endpoint{}
	for key := range w.endpoints {
		merged[key] = recording.Endpoint{Pod: key}
	}
	for _, endpoints := range w.slices {
		for _, e := range endpoints {
			merged[e.Pod] = recording.Endpoint{Pod: e.Pod, Ready: e.Ready || merged[e.Pod].Ready, Serving: e.Serving || merged[e.Pod].Serving}
		}
	}
	var changes []recording.Fact
	for key, now := range merged {
		if before := w.endpoints[key]; before.Ready != now.Ready || before.Serving != now.Serving {
			changes = append(changes, recording.Fact{Endpoint: &now})
		}
	}
	maps.DeleteFunc(merged, func(_ string, e recording.Endpoint) bool { return !e.Serving })
	w.endpoints = merged
	w.emit(changes...)
}

// NATMemory is how long the kernel keeps an unanswered connection's NAT entry (120 s), plus a margin.
const NATMemory = 150 * time.Second

func (w *Watcher) eventApplier() func(runtime.Object, bool) {
	name := regexp.QuoteMeta(w.workload.Name)
	earlierPod := regexp.MustCompile(`^` + name + `-([a-z0-9]+-[a-z0-9]{5}|[a-z0-9]{5}|\d+)$`)
	controller := regexp.MustCompile(`^(` + w.workload.Kind.Name + `/` + name + `|(ReplicaSet|ReplicationController)/` + name + `-[a-z0-9]+)$`)

	return func(object runtime.Object, gone bool) {
		event := object.(*core.Event)
		if gone {
			return
		}
		about := event.InvolvedObject
		fact := recording.Event{
			Object: strings.ToLower(about.Kind) + "/" + about.Name, Reason: event.Reason,
			Message: redact.Event(event.Reason, event.Message), Warning: event.Type == core.EventTypeWarning,
		}
		switch {
		case w.initial:
			// Of the events from before the watch, only recent pod stops matter: they may have left stale NAT entries.
			fact.Age = time.Since(event.LastTimestamp.Time)
			if event.Reason != "Killing" || fact.Age > NATMemory || !earlierPod.MatchString(about.Name) {
				return
			}
		case w.pods[about.UID] != nil:
			if fact.Pod = string(about.UID); fact.Warning {
				w.pods[about.UID].lastWarning = fact.Message
			}
		case !controller.MatchString(about.Kind + "/" + about.Name):
			return
		case event.Reason == "FailedCreate":
			w.createFailure = fact.Message
		}
		w.emit(recording.Fact{Event: &fact})
	}
}

type template struct {
	// since is zero for the template at the start of the watch.
	since    time.Time
	content  string
	images   map[string]string
	complete bool
}

type Undo struct {
	At time.Time
	// Image is set when only this image came back, as by OpenShift's image trigger.
	Image string
	// AfterComplete is set when the change had been rolled out in full first.
	AfterComplete bool
}

func (w *Watcher) rememberTemplate(state workload.State) {
	const kept = 32
	if len(w.templates) == 0 || w.templates[len(w.templates)-1].content != state.PodTemplate {
		next := template{since: w.changedAt, content: state.PodTemplate, images: map[string]string{}}
		for i, image := range state.Images {
			next.images[state.Containers[i]] = image
		}
		w.templates = append(w.templates[max(0, len(w.templates)-kept):], next)
	}
	latest := &w.templates[len(w.templates)-1]
	latest.complete = latest.complete || state.Complete
}

// findUndo reports whether the first change since start has been taken back, in whole or for one image.
func findUndo(templates []template, start time.Time) *Undo {
	first := slices.IndexFunc(templates, func(t template) bool { return !t.since.IsZero() && !t.since.Before(start) })
	if first < 1 || first == len(templates)-1 {
		return nil
	}
	before, change, latest := templates[first-1], templates[first], templates[len(templates)-1]
	undo := &Undo{At: latest.since, AfterComplete: change.complete}
	if latest.content == before.content {
		return undo
	}
	for container, image := range before.images {
		if changed, kept := change.images[container]; kept && changed != image && latest.images[container] == image {
			undo.Image = max(undo.Image, image)
		}
	}
	if undo.Image == "" {
		return nil
	}
	return undo
}
