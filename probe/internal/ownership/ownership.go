// Package ownership gives the fields that rollprobe has written back to their owners.
//
// The API server makes whoever changes a field its owner, and then refuses a server-side apply of
// another value by anyone else. Helm 4, Flux and Argo CD apply that way.
package ownership

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Manager is the field manager of rollprobe's writes.
const Manager = "rollprobe"

// conflictBackoff has many steps, because during a rollout the controller updates the status many times a second.
var conflictBackoff = wait.Backoff{Steps: 30, Duration: 20 * time.Millisecond, Factor: 1.1, Jitter: 1}

// observeLimit bounds the wait for a controller that is down or far behind. On a busy lab, the mean wait is 0.3 s.
const observeLimit = 5 * time.Second

// Return gives each field that rollprobe owns back to its manager in owners. Other fields are left with no owner.
func Return(ctx context.Context, api dynamic.ResourceInterface, name string, owners []meta.ManagedFieldsEntry) error {
	awaitObserved(ctx, api, name)
	err := retry.RetryOnConflict(conflictBackoff, func() error {
		live, err := api.Get(ctx, name, meta.GetOptions{})
		if err != nil {
			return err
		}
		entries, err := returned(live.GetManagedFields(), owners)
		if err != nil || len(entries) == 0 {
			return err
		}
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": entries}})
		if err == nil {
			_, err = api.Patch(ctx, name, types.MergePatchType, patch, meta.PatchOptions{FieldManager: Manager})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("rollprobe still owns the fields that it wrote in %s, so a server-side apply may need --force-conflicts: %w", name, err)
	}
	return nil
}

// awaitObserved waits until the object's controller, if it has one, has recorded the latest spec in the status.
// An earlier write would make that status update conflict. The Deployment controller then keeps the
// Progressing condition of the previous rollout, and never applies progressDeadlineSeconds to this one.
func awaitObserved(ctx context.Context, api dynamic.ResourceInterface, name string) {
	limit := observeLimit
	if deadline, bounded := ctx.Deadline(); bounded {
		limit = min(limit, time.Until(deadline)/2) // leave time for the write
	}
	// The caller's next request reports whatever goes wrong here.
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, limit, true, func(ctx context.Context) (bool, error) {
		live, err := api.Get(ctx, name, meta.GetOptions{})
		if err != nil {
			return false, err
		}
		// An Argo Rollout has it as a string.
		observed, found, err := unstructured.NestedFieldNoCopy(live.Object, "status", "observedGeneration")
		return !found || fmt.Sprint(observed) == fmt.Sprint(live.GetGeneration()), err
	})
}

// returned computes the managedFields after Return, or none if rollprobe owns nothing.
func returned(live, owners []meta.ManagedFieldsEntry) (entries []meta.ManagedFieldsEntry, err error) {
	taken := &fieldpath.Set{}
	for _, entry := range live {
		if entry.Manager != Manager {
			entries = append(entries, entry)
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, err
		}
		taken = taken.Union(fields)
	}
	if len(entries) == len(live) {
		return nil, nil
	}
	for _, owner := range owners {
		had, err := fieldsOf(owner)
		if err != nil {
			return nil, err
		}
		if due := had.Intersection(taken); owner.Manager != Manager && !due.Empty() {
			if entries, err = give(entries, owner, due); err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}

func give(entries []meta.ManagedFieldsEntry, owner meta.ManagedFieldsEntry, fields *fieldpath.Set) ([]meta.ManagedFieldsEntry, error) {
	i := slices.IndexFunc(entries, func(entry meta.ManagedFieldsEntry) bool {
		return entry.Manager == owner.Manager && entry.Operation == owner.Operation && entry.Subresource == owner.Subresource
	})
	if i < 0 { // it had lost all of its fields
		owner.FieldsV1 = nil
		i, entries = len(entries), append(entries, owner)
	}
	has, err := fieldsOf(entries[i])
	if err != nil {
		return nil, err
	}
	text, err := has.Union(fields).ToJSON()
	entries[i].FieldsV1 = &meta.FieldsV1{}
	return entries, cmp.Or(err, entries[i].FieldsV1.UnmarshalJSON(text))
}

func fieldsOf(entry meta.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	text, err := entry.FieldsV1.MarshalJSON()
	return fields, cmp.Or(err, fields.FromJSON(bytes.NewReader(text)))
}
