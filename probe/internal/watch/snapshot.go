package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

type Snapshot struct {
	workload.State
	// Changes counts the edits that start a rollout, and ChangedAt is the time of the latest.
	Changes   int
	ChangedAt time.Time
	// Old and New count the pods that are not stopping, by whether they predate the snapshot's start.
	Old, New, NewReady, Stopping int
	// Revisions counts the pods' different revisions, and Endpoints the Service's endpoints that take traffic.
	Revisions, Endpoints int
	// Deleted is set when the workload that the watch began with is gone, and Recreated when another has its name.
	Deleted, Recreated bool
	// DeletedServices names those that PollRelated has found gone.
	DeletedServices []string
	// Undo is set when a change made since the snapshot's start has been taken back.
	Undo *Undo
	// Down is how long the watch has been disconnected, or 0.
	Down time.Duration
	// Waiting says in words what the rollout waits for.
	Waiting string
	// Obstacle is what would stall the rollout if it lasted.
	Obstacle Obstacle
}

// Obstacle is something in a rollout's way. It is the zero value when there is none.
type Obstacle struct {
	Reason, Message string
	// Subject is the pod or the canary step that is held up. A new one restarts the stall timer.
	Subject string
	// Normal is set when healthy rollouts meet it too. Allowance is how long the pod's probes allow it to last.
	Normal    bool
	Allowance time.Duration
}

func (s Snapshot) Steady() bool {
	return s.Complete && s.Stopping == 0 && s.Down == 0 && s.Old+s.New >= s.Desired && s.NewReady == s.New
}

// StallsAfter is how long the obstacle may last before the rollout counts as stalled.
func (s Snapshot) StallsAfter(stallTimeout time.Duration) time.Duration {
	switch {
	case s.GaveUp:
		return 3 * time.Second // the controller may yet take up a newer revision
	case s.Obstacle.Normal:
		return 3*stallTimeout + s.Obstacle.Allowance // healthy rollouts wait for nodes and slow starts too
	}
	return stallTimeout
}

// Snapshot describes the rollout. Pods created after start count as new.
func (w *Watcher) Snapshot(start time.Time) Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := Snapshot{State: w.state, Changes: w.changes, ChangedAt: w.changedAt, Deleted: w.deleted || w.replaced}
	s.Recreated, s.DeletedServices, s.Undo = w.replaced && !w.deleted, w.deletedServices, findUndo(w.templates, start)
	for resource, gap := range w.gaps {
		if resource != "events" {
			s.Down = max(s.Down, time.Since(w.epoch)-gap.From)
		}
	}
	var unready []*pod
	var minReadyLeft time.Duration
	var revisions []string
	for _, p := range w.pods {
		if !slices.Contains(revisions, p.fact.Revision) {
			revisions = append(revisions, p.fact.Revision)
		}
		switch {
		case p.fact.Deleting:
			s.Stopping++
			continue
		case finished(p.object):
			continue
		case p.created.Before(start):
			s.Old++
		case p.fact.Ready:
			s.New++
			s.NewReady++
			minReadyLeft = max(minReadyLeft, s.MinReady-time.Since(p.readySince))
		default:
			s.New++
		}
		if !p.fact.Ready {
			unready = append(unready, p)
		}
	}
	// The newest pod is of the newest revision, so its obstacle is the one to report.
	slices.SortFunc(unready, func(a, b *pod) int {
		return cmp.Or(b.created.Compare(a.created), cmp.Compare(a.fact.Name, b.fact.Name))
	})
	s.Revisions, s.Endpoints, s.Obstacle = len(revisions), len(w.endpoints), w.obstacle(unready)
	s.Waiting = s.describeWait(minReadyLeft)
	return s
}

func (w *Watcher) obstacle(unready []*pod) Obstacle {
	var found Obstacle
	for _, p := range unready {
		if next := p.obstacle(); found.Reason == "" || found.Normal && !next.Normal && p.fact.Revision == unready[0].fact.Revision {
			found = next
		}
	}
	state := w.state
	switch {
	case w.deleted:
		return Obstacle{Reason: recording.Aborted, Message: w.workload.String() + " was deleted"}
	case state.Complete:
		return Obstacle{}
	case state.Problem == recording.Aborted:
	case found.Reason != "" && !found.Normal:
		return found
	case found.Reason == recording.NeverReady && state.Problem == recording.ProgressDeadline:
		return Obstacle{Reason: state.Problem, Message: found.Message}
	case state.Problem != "" && (found.Reason == "" || state.GaveUp && state.Problem != recording.ProgressDeadline):
	case w.createFailure != "" && found.Reason == "":
		return Obstacle{Reason: workload.CreateFailure(w.createFailure), Message: w.createFailure}
	case found.Reason == "" && state.Paused && !state.WillResume:
		return Obstacle{Reason: recording.Paused, Message: w.workload.String() + " is paused", Subject: state.Step, Normal: state.Step != ""}
	default:
		return found
	}
	return Obstacle{Reason: state.Problem, Message: redact.Text(state.Message)}
}

var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable"}

var startFailures = []string{"CrashLoopBackOff", "RunContainerError", "CreateContainerError", "CreateContainerConfigError"}

func (p *pod) obstacle() Obstacle {
	found := Obstacle{Subject: p.fact.UID, Reason: recording.NeverReady, Message: p.fact.Name + " is not ready", Normal: true}
	if scheduled := workload.PodCondition(p.object, core.PodScheduled); scheduled.Reason == core.PodReasonUnschedulable {
		// An autoscaler may be adding a node.
		found.Reason, found.Message = recording.Unschedulable, redact.Text(p.fact.Name+": "+scheduled.Message)
		return found
	}
	for _, status := range slices.Concat(p.object.Status.InitContainerStatuses, p.object.Status.ContainerStatuses) {
		waiting := cmp.Or(status.State.Waiting, &core.ContainerStateWaiting{})
		message := redact.Text(fmt.Sprintf("%s: %s: %s", p.fact.Name, waiting.Reason, waiting.Message))
		exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		switch {
		case slices.Contains(pullFailures, waiting.Reason):
			return Obstacle{Subject: p.fact.UID, Reason: recording.ImagePull, Message: message}
		case exit != nil && !status.Ready && (status.RestartCount > 1 || waiting.Reason == "CrashLoopBackOff"):
			return Obstacle{Subject: p.fact.UID, Reason: recording.CrashLoop, Message: fmt.Sprintf(
				"%s: container %s keeps stopping, last with exit code %d (%s)", p.fact.Name, status.Name, exit.ExitCode, exit.Reason)}
		case slices.Contains(startFailures, waiting.Reason):
			return Obstacle{Subject: p.fact.UID, Reason: recording.CrashLoop, Message: message}
		}
	}
	for _, container := range p.spec.Containers {
		if probe := container.Startup; probe != nil {
			found.Allowance += probe.Delay + probe.Period*time.Duration(probe.Failures)
		}
		if probe := container.Readiness; probe != nil {
			found.Allowance += probe.Delay + probe.Period
		}
	}
	if p.lastWarning != "" {
		found.Message += ": " + p.lastWarning
	}
	return found
}

func (s Snapshot) describeWait(minReadyLeft time.Duration) string {
	var step string
	if s.Step != "" {
		step = "canary step " + s.Step + ": "
	}
	switch {
	case s.Down > 0:
		return "waiting for the API server: the watch is cut"
	case s.Obstacle.Reason == recording.NeverReady:
		return step + "waiting for new pods to be ready"
	case s.Obstacle.Reason != "":
		return step + s.Obstacle.Reason + ": " + s.Obstacle.Message
	case minReadyLeft > 0 && !s.Complete:
		return fmt.Sprintf("%swaiting for minReadySeconds, %d s left", step, (minReadyLeft+time.Second-1)/time.Second)
	case s.Stopping > 0:
		return step + "waiting for old pods to stop"
	case !s.Complete:
		return step + "waiting for the controller"
	}
	return ""
}

// AwaitSteady waits until target has no rollout in progress. It sends no load and records nothing.
func AwaitSteady(ctx context.Context, target *workload.Workload, timeout, stallTimeout time.Duration, observe func(Snapshot)) error {
	// Some controllers report a new rollout only after a moment, so the workload must stay steady for steadyFor.
	const pollEvery, steadyFor = 100 * time.Millisecond, 500 * time.Millisecond
	began := time.Now()
	watcher, err := Start(ctx, target, &route.Route{}, began, func(recording.Fact) {}, func([]podcheck.Pod) {})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for lastUnsteady, lastClear := began, began; ctx.Err() == nil; time.Sleep(pollEvery) {
		state := watcher.Snapshot(time.Now())
		if state.Steady() {
			if time.Since(lastUnsteady) >= steadyFor {
				return nil
			}
			continue
		}
		if lastUnsteady = time.Now(); state.Obstacle.Reason == "" {
			lastClear = lastUnsteady
		}
		if time.Since(began) > timeout || time.Since(lastClear) > state.StallsAfter(stallTimeout) {
			return fmt.Errorf("%s did not become available (%s)", target, state.Waiting)
		}
		observe(state)
	}
	return ctx.Err()
}
