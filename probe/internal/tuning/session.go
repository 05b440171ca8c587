package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Session is one tuning of a workload. The workload's own settings are saved on the cluster before
// any change, so that they can be put back even if this process is killed.
type Session struct {
	Workload *workload.Workload
	// Lock is held from Begin to End. It is nil where Leases are not permitted.
	Lock *lock.Lock

	options options.Options
	// sleepAction is set when the cluster has preStop's sleep action, and autoscaled when an autoscaler sets the replicas.
	sleepAction, autoscaled bool
	record                  record
	// last is the workload as tuning last left it.
	last *unstructured.Unstructured
}

// Prepare checks that w can be tuned, and changes nothing. The warnings name controllers that would work against it.
func Prepare(ctx context.Context, w *workload.Workload, o options.Options, sleepAction bool) (s *Session, warnings []string, err error) {
	ctx, cancel := w.Client.Bound(ctx)
	defer cancel()
	if other, err := Resume(ctx, w, o); other != nil || err != nil {
		return nil, nil, cmp.Or(err, errors.New(Warning(w)))
	}
	s = &Session{Workload: w, options: o, sleepAction: sleepAction, last: w.Object, record: record{
		Version: 1, Workload: w.Object.GetUID(), Original: readFields(w.Object.Object), Written: map[string][]string{},
		Owners: w.Object.GetManagedFields(),
	}}
	warnings, s.autoscaled = findControllers(ctx, w)
	return s, warnings, s.save(ctx, meta.DryRunAll)
}

func (s *Session) Acquire(ctx context.Context) (err error) {
	if s.Lock, err = lock.Acquire(ctx, s.Workload); errors.Is(err, lock.ErrNotPermitted) {
		return nil
	}
	return err
}

// Begin takes the lock and saves the workload's settings. Unless it fails, call End.
func (s *Session) Begin(ctx context.Context) error {
	if err := s.Acquire(ctx); err != nil {
		return err
	}
	ctx, cancel := s.uninterrupted(ctx)
	defer cancel()
	_, err := s.unedited(ctx)
	if err == nil {
		err = s.save(ctx)
	}
	if err == nil {
		if err = s.label(ctx, s.Workload.Object.GetUID()); err != nil {
			_ = s.forget(ctx) // if this fails too, the next command reports the backup
		}
	}
	if err != nil {
		s.Lock.Release()
	}
	return err
}

// uninterrupted is for writes: after an interrupt it would be unknown whether one was made.
func (s *Session) uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return s.Workload.Client.Bound(context.WithoutCancel(ctx))
}

// Patch returns the strategic merge patch that gives the original workload these settings.
func (s *Session) Patch(settings Settings) (map[string]any, error) {
	wanted, err := settings.apply(s.Workload.Object, s.sleepAction)
	if err != nil {
		return nil, err
	}
	return difference(s.Workload.Object, wanted)
}

func (s *Session) Verify(ctx context.Context) error {
	ctx, cancel := s.Workload.Client.Bound(ctx)
	defer cancel()
	_, err := s.unedited(ctx)
	return cmp.Or(err, s.Lock.Lost())
}

// Set gives the original workload these settings, and waits until every pod has them. It reports whether that took a rollout.
func (s *Session) Set(ctx context.Context, settings Settings, waiting func(string)) (rolled bool, err error) {
	if err := cmp.Or(ctx.Err(), s.Lock.Lost()); err != nil {
		return false, err
	}
	writing, cancel := s.uninterrupted(ctx)
	defer cancel()
	if rolled, err = s.set(writing, settings); err != nil || !rolled {
		return rolled, err
	}
	return true, s.await(ctx, "rolling the settings in", waiting)
}

func (s *Session) await(ctx context.Context, purpose string, waiting func(string)) error {
	return watch.AwaitSteady(ctx, s.Workload, s.options.Timeout, s.options.StallTimeout, func(state watch.Snapshot) {
		waiting(purpose + ": " + state.Waiting)
	})
}

// End puts the workload's own settings back, unless keep is set, and releases the lock. It reports whether that takes a rollout.
func (s *Session) End(ctx context.Context, keep bool, waiting func(string)) (rolled bool, err error) {
	defer s.Lock.Release()
	writing, cancel := s.uninterrupted(ctx)
	defer cancel()
	if keep {
		return false, s.forget(writing)
	}
	if rolled, err = s.restore(writing); errors.Is(err, errDeleted) {
		return false, fmt.Errorf("%s was deleted, so there is nothing to put back", s.Workload)
	} else if err != nil {
		return rolled, fmt.Errorf("%s still has trial settings (%w): run: %s", s.Workload, err, RestoreCommand(s.Workload))
	}
	if rolled {
		_ = s.await(ctx, "rolling its own settings back in", waiting) // the spec is restored, whatever its pods do
	}
	return rolled, nil
}

// findControllers warns of the controllers that would work against a change to w, and reports whether one scales it.
func findControllers(ctx context.Context, w *workload.Workload) (warnings []string, autoscaled bool) {
	marks := slices.Concat(slices.Collect(maps.Keys(w.Object.GetLabels())), slices.Collect(maps.Keys(w.Object.GetAnnotations())))
	for _, entry := range w.Object.GetManagedFields() {
		marks = append(marks, entry.Manager)
	}
	marked := func(signs ...string) bool {
		return slices.ContainsFunc(marks, func(mark string) bool {
			return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(mark, sign) })
		})
	}
	if marked("argocd") {
		warnings = append(warnings, "Argo CD manages it. With self-heal on, it will undo each trial, and tuning will stop: turn that off first.")
	}
	if marked("toolkit.fluxcd.io", "kustomize-controller", "helm-controller") {
		warnings = append(warnings, "Flux manages it, and may undo a trial, which stops the tuning: suspend it first.")
	}
	scalers, err := w.Client.AutoscalingV2().HorizontalPodAutoscalers(w.Client.Namespace).List(ctx, meta.ListOptions{})
	if err != nil {
		return append(warnings, "Autoscalers could not be listed. If one scales it, that will look like someone's edit and stop the tuning."), false
	}
	for _, scaler := range scalers.Items {
		if target := scaler.Spec.ScaleTargetRef; target.Kind == w.Kind.Name && target.Name == w.Name {
			return append(warnings, "The autoscaler "+scaler.Name+" owns its replicas, so maxSurge and maxUnavailable may mean "+
				"other numbers of pods from one trial to the next."), true
		}
	}
	return warnings, false
}
