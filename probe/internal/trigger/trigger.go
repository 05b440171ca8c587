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
	// written holds the objects whose fields are still to be returned to their owners.
	written []written
	// Trouble lists what went wrong without keeping the change from being made.
	Trouble []error
}

// written is an object as it was before a write.
type written struct {
	api    dynamic.ResourceInterface
	before *unstructured.Unstructured
}

// returnFields comes last, as it waits for each object's controller and must not hold up the change.
func (c *Change) returnFields(ctx context.Context) {
	for _, w := range c.written {
		if err := ownership.Return(ctx, w.api, w.before.GetName(), w.before.GetManagedFields()); err != nil {
			c.Trouble = append(c.Trouble, err)
		}
	}
	c.written = nil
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
	defer c.returnFields(ctx)
	if c.after, err = c.edit(ctx, c.before, nil); err != nil {
		return err
	}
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
	c.written = append(c.written, written{c.workload.API(), c.before})
	defer c.returnFields(ctx)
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
	c := &Change{workload: w, brief: brief, full: full}
	c.edit = func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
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
		if err == nil && len(dryRun) == 0 {
			c.written = append(c.written, written{w.API(), current})
		}
		return after, w.Client.Explain("patch "+w.String(), shorten(err))
	}
	return c
}
