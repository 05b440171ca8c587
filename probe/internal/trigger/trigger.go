// Package trigger starts rollouts.
package trigger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const fieldManager = ownership.Manager

// Trigger is one way to start a rollout.
type Trigger interface {
	// Action says what it will do. Only the brief form is free of secrets.
	Action() (brief, full string)
	// Check finds what would go wrong, and changes nothing.
	Check(ctx context.Context) error
	// Fire returns when it has done its part.
	Fire(ctx context.Context) error
}

// Change is a Trigger that edits the workload itself, and so can undo that.
type Change struct {
	workload    *workload.Workload
	brief, full string
	// edit makes the change to current, and returns the workload as it then is.
	edit          func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error)
	before, after *unstructured.Unstructured
	// Trouble lists what went wrong without keeping the change from being made.
	Trouble []error
}

// returnFields leaves an object's fields with the owners that they had before a write.
func (c *Change) returnFields(ctx context.Context, api dynamic.ResourceInterface, before *unstructured.Unstructured) {
	if err := ownership.Return(ctx, api, before.GetName(), before.GetManagedFields()); err != nil {
		c.Trouble = append(c.Trouble, err)
	}
}

// Action implements Trigger.
func (c *Change) Action() (brief, full string) { return c.brief, c.full }

// Check has the API server try the change.
func (c *Change) Check(ctx context.Context) error {
	after, err := c.edit(ctx, c.workload.Object, []string{meta.DryRunAll})
	if err != nil {
		return err
	}
	if hold := c.workload.Kind.State(after).Hold; hold != "" {
		return fmt.Errorf("%s %s", c.workload, hold)
	}
	return nil
}

// Fire implements Trigger.
func (c *Change) Fire(ctx context.Context) error {
	// An interrupt must not leave it unknown whether the change was made.
	ctx, cancel := c.workload.Client.Bound(context.WithoutCancel(ctx))
	defer cancel()
	var err error
	if c.before, err = c.workload.API().Get(ctx, c.workload.Name, meta.GetOptions{}); err != nil {
		return c.workload.Client.Explain("get "+c.workload.String(), err)
	}
	if c.after, err = c.edit(ctx, c.before, nil); err != nil {
		return err
	}
	c.returnFields(ctx, c.workload.API(), c.before)
	return c.start(ctx)
}

func (c *Change) start(ctx context.Context) error {
	if c.workload.Kind.Start == nil || SameTemplate(c.before, c.after) {
		return nil
	}
	return c.workload.Kind.Start(ctx, c.workload)
}

// SameTemplate reports whether two workloads would make the same pods.
func SameTemplate(a, b *unstructured.Unstructured) bool {
	return reflect.DeepEqual(workload.Template(a), workload.Template(b))
}

// Undo puts back what Fire changed in the workload's spec, unless someone has changed its template since.
func (c *Change) Undo(ctx context.Context) error {
	ctx, cancel := c.workload.Client.Bound(ctx)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := c.workload.API().Get(ctx, c.workload.Name, meta.GetOptions{})
		if err != nil {
			return err
		}
		if !SameTemplate(current, c.after) {
			return errors.New("someone else has changed it since, and their change is kept")
		}
		version := map[string]any{"resourceVersion": current.GetResourceVersion()}
		patch, err := MergePatch(map[string]any{"spec": c.after.Object["spec"]},
			map[string]any{"spec": c.before.Object["spec"], "metadata": version})
		if err == nil {
			_, err = c.workload.API().Patch(ctx, c.workload.Name, types.MergePatchType, patch, meta.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil {
		return err
	}
	c.returnFields(ctx, c.workload.API(), c.before)
	return c.start(ctx)
}

// MergePatch returns the JSON merge patch from one value to another.
func MergePatch(from, to any) ([]byte, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}

// patching returns a Change that sends the patch that build makes.
func patching(w *workload.Workload, brief, full string,
	build func(current *unstructured.Unstructured) (types.PatchType, any, error)) *Change {
	return &Change{workload: w, brief: brief, full: full,
		edit: func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
			kind, patch, err := build(current)
			if err != nil {
				return nil, err
			}
			data, err := json.Marshal(patch)
			if err != nil {
				return nil, err
			}
			after, err := w.API().Patch(ctx, w.Name, kind, data,
				meta.PatchOptions{DryRun: slices.Clone(dryRun), FieldManager: fieldManager, FieldValidation: meta.FieldValidationStrict})
			return after, w.Client.Explain("patch "+w.String(), shorten(err))
		}}
}
