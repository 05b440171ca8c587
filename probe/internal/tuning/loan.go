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
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var (
	// ErrEdited means that someone else has changed the workload.
	ErrEdited = errors.New("someone else changed the workload")
	// ErrDeleted means that the workload is gone, and its record with it.
	ErrDeleted = errors.New("the workload was deleted")
	// ErrNothingSaved means that no tuning of the workload is unfinished.
	ErrNothingSaved = errors.New("nothing is saved")
)

// record is what is saved on the cluster, in a ConfigMap named like the Lease. It is written before each change that it covers.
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

// Loan is a workload whose settings may be changed, as its own are saved.
type Loan struct {
	workload *workload.Workload
	// Native is set when the cluster has the sleep action, and Autoscaled when replicas change by themselves.
	Native, Autoscaled bool
	record             record
	// last is the workload as tuning last left it.
	last *unstructured.Unstructured
}

// New prepares a loan of w, and changes nothing.
func New(w *workload.Workload) *Loan {
	return &Loan{workload: w, last: w.Object, record: record{
		Version: 1, Workload: w.Object.GetUID(), Original: readFields(w.Object.Object), Written: map[string][]string{},
		Owners: w.Object.GetManagedFields(),
	}}
}

// Resume takes up the loan of a tuning that was killed.
func Resume(ctx context.Context, w *workload.Workload) (*Loan, error) {
	saved, err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Get(ctx, lock.Name(w.Kind, w.Name), meta.GetOptions{})
	if apierrors.IsNotFound(err) && w.Kind.State(w.Object).Tuned {
		return nil, fmt.Errorf("%[1]s may have trial settings, but configmap/%[2]s, which held its own, is gone: deploy it again, "+
			"and run 'kubectl label %[1]s %[3]s-'", w, lock.Name(w.Kind, w.Name), workload.TuningLabel)
	}
	if apierrors.IsNotFound(err) {
		return nil, ErrNothingSaved
	}
	if err != nil {
		return nil, w.Client.Explain("get configmaps", err)
	}
	l := &Loan{workload: w, last: w.Object}
	if err := json.Unmarshal([]byte(saved.Data[recordKey]), &l.record); err != nil || l.record.Version != 1 || l.record.Workload != w.Object.GetUID() {
		return nil, fmt.Errorf("configmap/%s does not hold settings of this %s that this rollprobe can read: "+
			"upgrade rollprobe, or delete it", saved.Name, w.Kind.Name)
	}
	return l, nil
}

// Save writes the record to the cluster. With dryRun it only checks that it could.
func (l *Loan) Save(ctx context.Context, dryRun ...string) error {
	w := l.workload
	text, err := json.MarshalIndent(l.record, "", "  ")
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

// Patch returns the strategic merge patch that gives the workload, as it was found, these settings.
func (l *Loan) Patch(settings Settings) (map[string]any, error) {
	wanted, err := settings.apply(l.workload.Object, l.Native)
	if err != nil {
		return nil, err
	}
	return difference(l.workload.Object, wanted)
}

// Verify returns ErrEdited if the workload is not as tuning left it.
func (l *Loan) Verify(ctx context.Context) error {
	_, err := l.unedited(ctx)
	return err
}

func (l *Loan) unedited(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := l.workload.API().Get(ctx, l.workload.Name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, ErrDeleted
	}
	if err != nil {
		return nil, l.workload.Client.Explain("get "+l.workload.String(), err)
	}
	if fingerprint(live, l.Autoscaled) != fingerprint(l.last, l.Autoscaled) {
		return nil, ErrEdited
	}
	return live, nil
}

// Set gives the workload, as it was found, these settings. It reports whether that starts a rollout.
func (l *Loan) Set(ctx context.Context, settings Settings) (rolls bool, err error) {
	wanted, err := settings.apply(l.workload.Object, l.Native)
	if err != nil {
		return false, err
	}
	values := readFields(wanted.Object)
	delete(values, restarted)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := l.unedited(ctx)
		if err != nil {
			return err
		}
		// The server fills in defaults, and the record must hold the values as they will be.
		preview, err := l.write(ctx, live, values, meta.DryRunAll)
		if err != nil {
			return err
		}
		for path, value := range readFields(preview.Object) {
			if value != l.record.Original[path] && !slices.Contains(l.record.Written[path], value) {
				l.record.Written[path] = append(l.record.Written[path], value)
			}
		}
		if err := l.Save(ctx); err != nil {
			return err
		}
		rolls, err = l.commit(ctx, live, values)
		return err
	})
	return rolls, err
}

func (l *Loan) commit(ctx context.Context, live *unstructured.Unstructured, values fields) (rolls bool, err error) {
	after, err := l.write(ctx, live, values)
	if err != nil {
		return false, err
	}
	l.last = after
	if rolls = !trigger.SameTemplate(live, after); rolls && l.workload.Kind.Start != nil {
		err = l.workload.Kind.Start(ctx, l.workload)
	}
	return rolls, cmp.Or(err, ownership.Return(ctx, l.workload.API(), l.workload.Name, l.record.Owners))
}

// write fails with a conflict if the spec has changed since live was read.
func (l *Loan) write(ctx context.Context, live *unstructured.Unstructured, values fields, dryRun ...string) (*unstructured.Unstructured, error) {
	changed := live.DeepCopy()
	for path, value := range values {
		if err := setField(changed.Object, path, value); err != nil {
			return nil, err
		}
	}
	// The generation moves with the spec only. The resource version moves with every status too.
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/generation", "value": live.GetGeneration()},
		{"op": "replace", "path": "/spec", "value": changed.Object["spec"]},
	})
	if err != nil {
		return nil, err
	}
	w := l.workload
	after, err := w.API().Patch(ctx, w.Name, types.JSONPatchType, patch, meta.PatchOptions{DryRun: dryRun, FieldManager: ownership.Manager})
	if apierrors.IsInvalid(err) {
		if now, failed := w.API().Get(ctx, w.Name, meta.GetOptions{}); failed == nil && now.GetGeneration() != live.GetGeneration() {
			return nil, apierrors.NewConflict(w.Kind.Resource.GroupResource(), w.Name, err)
		}
	}
	return after, w.Client.Explain("patch "+w.String(), err)
}

// Restore puts back each field that still has a value from tuning, and deletes the record.
// It reports whether that starts a rollout.
func (l *Loan) Restore(ctx context.Context) (rolls bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := l.workload.API().Get(ctx, l.workload.Name, meta.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && live.GetUID() != l.record.Workload {
			return ErrDeleted
		}
		if err != nil {
			return l.workload.Client.Explain("get "+l.workload.String(), err)
		}
		values := fields{}
		for path, value := range readFields(live.Object) {
			if original, known := l.record.Original[path]; known && (path == restarted || slices.Contains(l.record.Written[path], value)) {
				values[path] = original
			}
		}
		rolls, err = l.commit(ctx, live, values)
		return err
	})
	if err != nil {
		return rolls, err
	}
	return rolls, l.Forget(ctx)
}

// Forget deletes the record, and so leaves the workload as it is.
func (l *Loan) Forget(ctx context.Context) error {
	w := l.workload
	if err := l.label(ctx, nil); err != nil {
		return err
	}
	err := w.Client.CoreV1().ConfigMaps(w.Client.Namespace).Delete(ctx, lock.Name(w.Kind, w.Name), meta.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return w.Client.Explain("delete configmaps", err)
}
