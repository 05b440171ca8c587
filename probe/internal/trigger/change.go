package trigger

import (
	"context"
	"errors"
	"fmt"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/rollprobe/rollprobe/probe/internal/objects"
	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Change is a Trigger that edits the workload itself, and so can undo that.
type Change struct {
	workload    *workload.Workload
	brief, full string
	// notUndone says what a rollback leaves changed.
	notUndone string
	// edit makes the change to current, and returns the workload as it then is.
	edit          func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error)
	before, after *unstructured.Unstructured
	replacesAll   bool
	// written holds the objects in which rollprobe is still the field manager of what it wrote.
	written []written
	// Warnings list what went wrong without keeping the change from being made.
	Warnings []error
}

type written struct {
	api    dynamic.ResourceInterface
	before *unstructured.Unstructured
}

func (c *Change) noteWrite(api dynamic.ResourceInterface, before *unstructured.Unstructured) {
	c.written = append(c.written, written{api, before})
}

// returnFields gives the written fields back to their earlier managers. It comes after all writes, as it waits
// for each object's controller.
func (c *Change) returnFields(ctx context.Context) {
	for _, w := range c.written {
		if err := ownership.Return(ctx, w.api, w.before.GetName(), w.before.GetManagedFields()); err != nil {
			c.Warnings = append(c.Warnings, err)
		}
	}
	c.written = nil
}

func (c *Change) Action() (brief, full string) { return c.brief, c.full }

// Check sends the change to the API server as a dry run.
func (c *Change) Check(ctx context.Context) error {
	after, err := c.edit(ctx, c.workload.Object, []string{meta.DryRunAll})
	if err != nil {
		return err
	}
	state := c.workload.Kind.State(after)
	if state.Blocked != "" {
		return fmt.Errorf("%s %s", c.workload, state.Blocked)
	}
	// A partition of 0 holds no pod back.
	c.replacesAll = !workload.SameTemplate(c.workload.Object, after) && (state.Gate == "" || state.Gate == "0")
	return nil
}

// ReplacesAllPods reports whether t's Check has shown that its rollout, unless it stalls, replaces every pod.
func ReplacesAllPods(t Trigger) bool {
	change, is := t.(*Change)
	return is && change.replacesAll
}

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
	_, err = c.workload.StartIfChanged(ctx, c.before, c.after)
	return err
}

func (c *Change) Finish(ctx context.Context, rollBack bool) (notes []string) {
	if rollBack {
		if err := c.undo(ctx); err != nil {
			notes = append(notes, fmt.Sprintf("%s was not rolled back: %v.", c.workload, err))
		} else {
			text := fmt.Sprintf("The spec of %s was rolled back. %s", c.workload, c.notUndone)
			notes = append(notes, strings.TrimSpace(strings.TrimSpace(text)+" "+c.workload.Kind.AfterRollback))
		}
	}
	for _, warning := range c.Warnings {
		notes = append(notes, redact.Text(warning.Error())+".")
	}
	return notes
}

// undo puts back what Fire changed in the workload's spec, unless someone has changed its template since.
func (c *Change) undo(ctx context.Context) error {
	ctx, cancel := c.workload.Client.Bound(ctx)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := c.workload.API().Get(ctx, c.workload.Name, meta.GetOptions{})
		if err != nil {
			return err
		}
		if !workload.SameTemplate(current, c.after) {
			return errors.New("someone else has changed it since, and their change is kept")
		}
		version := map[string]any{"resourceVersion": current.GetResourceVersion()}
		patch, err := objects.MergePatch(map[string]any{"spec": c.after.Object["spec"]},
			map[string]any{"spec": c.before.Object["spec"], "metadata": version})
		if err == nil {
			_, err = c.workload.Patch(ctx, types.MergePatchType, patch, meta.PatchOptions{})
		}
		return err
	})
	if err != nil {
		return err
	}
	c.noteWrite(c.workload.API(), c.before)
	defer c.returnFields(ctx)
	_, err = c.workload.StartIfChanged(ctx, c.before, c.after)
	return err
}

func patching(w *workload.Workload, brief, full string,
	build func(current *unstructured.Unstructured) (types.PatchType, any, error)) *Change {
	c := &Change{workload: w, brief: brief, full: full}
	c.edit = func(ctx context.Context, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
		kind, patch, err := build(current)
		if err != nil {
			return nil, err
		}
		after, err := w.Patch(ctx, kind, patch, meta.PatchOptions{DryRun: dryRun, FieldValidation: meta.FieldValidationStrict})
		if err == nil && len(dryRun) == 0 {
			c.noteWrite(w.API(), current)
		}
		return after, w.Client.Explain("patch "+w.String(), objects.WithoutValues(err))
	}
	return c
}
