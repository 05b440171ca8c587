package tuning

import (
	"context"
	"encoding/json"
	"fmt"

	"al.essio.dev/pkg/shellescape"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Mark labels the workload until Forget, so that whoever may read it can tell that it is being tuned.
func (l *Loan) Mark(ctx context.Context) error { return l.label(ctx, l.record.Workload) }

// label takes nil to remove it.
func (l *Loan) label(ctx context.Context, value any) error {
	w := l.workload
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": map[string]any{workload.TuningLabel: value}}})
	if err != nil {
		return err
	}
	if _, err = w.API().Patch(ctx, w.Name, types.MergePatchType, patch, meta.PatchOptions{FieldManager: ownership.Manager}); err != nil {
		return w.Client.Explain("patch "+w.String(), err)
	}
	return ownership.Return(ctx, w.API(), w.Name, l.record.Owners)
}

// Unfinished reports whether a tuning of w is running or was killed. The first release set no label, so its record counts too.
func Unfinished(ctx context.Context, w *workload.Workload) bool {
	if w.Kind.State(w.Object).Tuned {
		return true
	}
	_, err := Resume(ctx, w)
	return err == nil
}

// Warning says that w is Unfinished, and the way out.
func Warning(w *workload.Workload) string {
	return fmt.Sprintf("a tuning of %s is running, or was killed and left trial settings: wait for it, or run: %s", w, RestoreCommand(w))
}

// RestoreCommand is the shell command that puts w back.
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
