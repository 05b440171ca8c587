package tuning

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var (
	ErrEdited  = errors.New("someone else changed the workload")
	errDeleted = errors.New("the workload was deleted")
)

// record is what is saved on the cluster, in a ConfigMap named like the Lease. It is updated before each change to the workload.
type record struct {
	Version  int       `json:"version"`
	Workload types.UID `json:"workload"`
	Original fields    `json:"original"`
	// Written lists the values that tuning gave each field. Any other value is someone else's.
	Written map[string][]string `json:"written"`
	// Owners are the workload's field managers as it was found.
	Owners []meta.ManagedFieldsEntry `json:"owners,omitempty"`
}

const recordKey = "settings.json"

// Resume reads the backup of a tuning that is running or was killed. It returns nil if there is none.
func Resume(ctx context.Context, w *workload.Workload, o options.Options) (*Session, error) {
	saved, err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Get(ctx, lock.Name(w.Kind, w.Name), meta.GetOptions{})
	if apierrors.IsNotFound(err) && w.State().Tuned {
		return nil, fmt.Errorf("%[1]s may have trial settings, but configmap/%[2]s, which held its own, is gone: deploy it again, "+
			"and run 'kubectl label %[1]s %[3]s-'", w, lock.Name(w.Kind, w.Name), workload.TuningLabel)
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, w.Client.Explain("get configmaps", err)
	}
	s := &Session{Workload: w, options: o, last: w.Object}
	if err := json.Unmarshal([]byte(saved.Data[recordKey]), &s.record); err != nil || s.record.Version != 1 || s.record.Workload != w.Object.GetUID() {
		return nil, fmt.Errorf("configmap/%s does not hold settings of this %s that this rollprobe can read: "+
			"upgrade rollprobe, or delete it", saved.Name, w.Kind.Name)
	}
	return s, nil
}

// save writes the record to the cluster. With dryRun it only checks that it could.
func (s *Session) save(ctx context.Context, dryRun ...string) error {
	w := s.Workload
	text, err := json.MarshalIndent(s.record, "", "  ")
	if err != nil {
		return err
	}
	saved := &core.ConfigMap{
		ObjectMeta: meta.ObjectMeta{
			Name: lock.Name(w.Kind, w.Name), Labels: map[string]string{cluster.ManagedBy: "rollprobe"},
			OwnerReferences: []meta.OwnerReference{w.Reference()},
		},
		Data: map[string]string{recordKey: string(text)},
	}
	api := w.Client.CoreV1().ConfigMaps(w.Client.Namespace)
	if _, err = api.Create(ctx, saved, meta.CreateOptions{DryRun: dryRun}); apierrors.IsAlreadyExists(err) {
		_, err = api.Update(ctx, saved, meta.UpdateOptions{DryRun: dryRun})
	}
	return w.Client.Explain("write configmaps", err)
}

// unedited returns the live workload, or ErrEdited if it is not as tuning left it.
func (s *Session) unedited(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := s.Workload.API().Get(ctx, s.Workload.Name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errDeleted
	}
	if err != nil {
		return nil, s.Workload.Client.Explain("get "+s.Workload.String(), err)
	}
	if fingerprint(live, s.autoscaled) != fingerprint(s.last, s.autoscaled) {
		return nil, ErrEdited
	}
	return live, nil
}

// set writes the settings. It reports whether that starts a rollout.
func (s *Session) set(ctx context.Context, settings Settings) (rolls bool, err error) {
	wanted, err := settings.apply(s.Workload.Object, s.sleepAction)
	if err != nil {
		return false, err
	}
	values := readFields(wanted.Object)
	delete(values, restarted)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := s.unedited(ctx)
		if err != nil {
			return err
		}
		// The server fills in defaults, and the record must hold the values as they will be.
		preview, err := s.write(ctx, live, values, meta.DryRunAll)
		if err != nil {
			return err
		}
		for path, value := range readFields(preview.Object) {
			if value != s.record.Original[path] && !slices.Contains(s.record.Written[path], value) {
				s.record.Written[path] = append(s.record.Written[path], value)
			}
		}
		if err := s.save(ctx); err != nil {
			return err
		}
		rolls, err = s.commit(ctx, live, values)
		return err
	})
	return rolls, err
}

func (s *Session) commit(ctx context.Context, live *unstructured.Unstructured, values fields) (rolls bool, err error) {
	after, err := s.write(ctx, live, values)
	if err != nil {
		return false, err
	}
	s.last = after
	rolls, err = s.Workload.StartIfChanged(ctx, live, after)
	return rolls, cmp.Or(err, ownership.Return(ctx, s.Workload.API(), s.Workload.Name, s.record.Owners))
}

// write fails with a conflict if the spec has changed since live was read.
func (s *Session) write(ctx context.Context, live *unstructured.Unstructured, values fields, dryRun ...string) (*unstructured.Unstructured, error) {
	changed := live.DeepCopy()
	for path, value := range values {
		if err := setField(changed.Object, path, value); err != nil {
			return nil, err
		}
	}
	// The precondition is the generation, as the resource version also changes with every status update.
	w := s.Workload
	after, err := w.Patch(ctx, types.JSONPatchType, []map[string]any{
		{"op": "test", "path": "/metadata/generation", "value": live.GetGeneration()},
		{"op": "replace", "path": "/spec", "value": changed.Object["spec"]},
	}, meta.PatchOptions{DryRun: dryRun})
	if apierrors.IsInvalid(err) {
		if now, failed := w.API().Get(ctx, w.Name, meta.GetOptions{}); failed == nil && now.GetGeneration() != live.GetGeneration() {
			return nil, apierrors.NewConflict(w.Kind.Resource.GroupResource(), w.Name, err)
		}
	}
	return after, w.Client.Explain("patch "+w.String(), err)
}

// restore puts back each field that still has a value from tuning, and deletes the record.
// It reports whether that starts a rollout.
func (s *Session) restore(ctx context.Context) (rolls bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := s.Workload.API().Get(ctx, s.Workload.Name, meta.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && live.GetUID() != s.record.Workload {
			return errDeleted
		}
		if err != nil {
			return s.Workload.Client.Explain("get "+s.Workload.String(), err)
		}
		values := fields{}
		for path, value := range readFields(live.Object) {
			if original, known := s.record.Original[path]; known && (path == restarted || slices.Contains(s.record.Written[path], value)) {
				values[path] = original
			}
		}
		rolls, err = s.commit(ctx, live, values)
		return err
	})
	if err != nil {
		return rolls, err
	}
	return rolls, s.forget(ctx)
}

// forget deletes the record, and so leaves the workload as it is.
func (s *Session) forget(ctx context.Context) error {
	w := s.Workload
	if err := s.label(ctx, nil); err != nil {
		return err
	}
	err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Delete(ctx, lock.Name(w.Kind, w.Name), meta.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return w.Client.Explain("delete configmaps", err)
}

// label marks the workload, so that anyone who may read it can see that it is being tuned. nil removes the mark.
func (s *Session) label(ctx context.Context, value any) error {
	w := s.Workload
	patch := map[string]any{"metadata": map[string]any{"labels": map[string]any{workload.TuningLabel: value}}}
	if _, err := w.Patch(ctx, types.MergePatchType, patch, meta.PatchOptions{}); err != nil {
		return w.Client.Explain("patch "+w.String(), err)
	}
	return ownership.Return(ctx, w.API(), w.Name, s.record.Owners)
}

// Unfinished reports whether a tuning of w is running or was killed. Early releases set no label, so a backup alone counts too.
func Unfinished(ctx context.Context, w *workload.Workload) bool {
	if w.State().Tuned {
		return true
	}
	s, _ := Resume(ctx, w, options.Options{}) // a run need not be allowed to read the backup
	return s != nil
}

func Warning(w *workload.Workload) string {
	return fmt.Sprintf("a tuning of %s is running, or was killed and left trial settings: wait for it, or run: %s", w, RestoreCommand(w))
}

func RestoreCommand(w *workload.Workload) string {
	command := fmt.Sprintf("rollprobe tune %s --restore -n %s", w, w.Client.Namespace)
	if access := w.Client.Kubeconfig.ConfigAccess(); access.IsExplicitFile() {
		command += " --kubeconfig " + shellescape.Quote(access.GetExplicitFile())
	}
	if w.Client.Context == "" {
		return command
	}
	command += " --context " + shellescape.Quote(w.Client.Context)
	// Such flags may hold a token, so they are not repeated.
	if overlay, err := w.Client.Overlay(); err == nil && len(overlay.Clusters) > 0 {
		command += " # and the flags that chose this cluster and user"
	}
	return command
}
