package tuning

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var (
	// ErrEdited means that someone else has changed the workload.
	ErrEdited = errors.New("someone else changed the workload")
	// errDeleted means that the workload is gone, and its record with it.
	errDeleted = errors.New("the workload was deleted")
	// errNothingSaved means that no tuning of the workload is unfinished.
	errNothingSaved = errors.New("nothing is saved")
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

// backup saves a workload's own settings on the cluster, writes trial settings, and puts its own back.
type backup struct {
	workload *workload.Workload
	// sleepAction is set when the cluster has preStop's sleep action, and autoscaled when an autoscaler sets the replicas.
	sleepAction, autoscaled bool
	record                  record
	// last is the workload as tuning last left it.
	last *unstructured.Unstructured
}

// newBackup notes the settings of w, and writes nothing yet.
func newBackup(w *workload.Workload) *backup {
	return &backup{workload: w, last: w.Object, record: record{
		Version: 1, Workload: w.Object.GetUID(), Original: readFields(w.Object.Object), Written: map[string][]string{},
		Owners: w.Object.GetManagedFields(),
	}}
}

// readBackup reads the backup of a tuning that is running or was killed.
func readBackup(ctx context.Context, w *workload.Workload) (*backup, error) {
	saved, err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Get(ctx, lock.Name(w.Kind, w.Name), meta.GetOptions{})
	if apierrors.IsNotFound(err) && w.State().Tuned {
		return nil, fmt.Errorf("%[1]s may have trial settings, but configmap/%[2]s, which held its own, is gone: deploy it again, "+
			"and run 'kubectl label %[1]s %[3]s-'", w, lock.Name(w.Kind, w.Name), workload.TuningLabel)
	}
	if apierrors.IsNotFound(err) {
		return nil, errNothingSaved
	}
	if err != nil {
		return nil, w.Client.Explain("get configmaps", err)
	}
	b := &backup{workload: w, last: w.Object}
	if err := json.Unmarshal([]byte(saved.Data[recordKey]), &b.record); err != nil || b.record.Version != 1 || b.record.Workload != w.Object.GetUID() {
		return nil, fmt.Errorf("configmap/%s does not hold settings of this %s that this rollprobe can read: "+
			"upgrade rollprobe, or delete it", saved.Name, w.Kind.Name)
	}
	return b, nil
}

// Save writes the record to the cluster. With dryRun it only checks that it could.
func (b *backup) Save(ctx context.Context, dryRun ...string) error {
	w := b.workload
	text, err := json.MarshalIndent(b.record, "", "  ")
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
func (b *backup) unedited(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := b.workload.API().Get(ctx, b.workload.Name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errDeleted
	}
	if err != nil {
		return nil, b.workload.Client.Explain("get "+b.workload.String(), err)
	}
	if fingerprint(live, b.autoscaled) != fingerprint(b.last, b.autoscaled) {
		return nil, ErrEdited
	}
	return live, nil
}

// Set gives the workload, as it was found, these settings. It reports whether that starts a rollout.
func (b *backup) Set(ctx context.Context, settings Settings) (rolls bool, err error) {
	wanted, err := settings.apply(b.workload.Object, b.sleepAction)
	if err != nil {
		return false, err
	}
	values := readFields(wanted.Object)
	delete(values, restarted)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := b.unedited(ctx)
		if err != nil {
			return err
		}
		// The server fills in defaults, and the record must hold the values as they will be.
		preview, err := b.write(ctx, live, values, meta.DryRunAll)
		if err != nil {
			return err
		}
		for path, value := range readFields(preview.Object) {
			if value != b.record.Original[path] && !slices.Contains(b.record.Written[path], value) {
				b.record.Written[path] = append(b.record.Written[path], value)
			}
		}
		if err := b.Save(ctx); err != nil {
			return err
		}
		rolls, err = b.commit(ctx, live, values)
		return err
	})
	return rolls, err
}

func (b *backup) commit(ctx context.Context, live *unstructured.Unstructured, values fields) (rolls bool, err error) {
	after, err := b.write(ctx, live, values)
	if err != nil {
		return false, err
	}
	b.last = after
	rolls, err = b.workload.StartIfChanged(ctx, live, after)
	return rolls, cmp.Or(err, ownership.Return(ctx, b.workload.API(), b.workload.Name, b.record.Owners))
}

// write fails with a conflict if the spec has changed since live was read.
func (b *backup) write(ctx context.Context, live *unstructured.Unstructured, values fields, dryRun ...string) (*unstructured.Unstructured, error) {
	changed := live.DeepCopy()
	for path, value := range values {
		if err := setField(changed.Object, path, value); err != nil {
			return nil, err
		}
	}
	// The precondition is the generation, as the resource version also changes with every status update.
	w := b.workload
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

// Restore puts back each field that still has a value from tuning, and deletes the record.
// It reports whether that starts a rollout.
func (b *backup) Restore(ctx context.Context) (rolls bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := b.workload.API().Get(ctx, b.workload.Name, meta.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && live.GetUID() != b.record.Workload {
			return errDeleted
		}
		if err != nil {
			return b.workload.Client.Explain("get "+b.workload.String(), err)
		}
		values := fields{}
		for path, value := range readFields(live.Object) {
			if original, known := b.record.Original[path]; known && (path == restarted || slices.Contains(b.record.Written[path], value)) {
				values[path] = original
			}
		}
		rolls, err = b.commit(ctx, live, values)
		return err
	})
	if err != nil {
		return rolls, err
	}
	return rolls, b.Forget(ctx)
}

// Forget deletes the record, and so leaves the workload as it is.
func (b *backup) Forget(ctx context.Context) error {
	w := b.workload
	if err := b.label(ctx, nil); err != nil {
		return err
	}
	err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Delete(ctx, lock.Name(w.Kind, w.Name), meta.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return w.Client.Explain("delete configmaps", err)
}
