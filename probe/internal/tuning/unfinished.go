package tuning

import (
	"context"
	"fmt"

	"al.essio.dev/pkg/shellescape"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/ownership"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// label marks the workload, so that anyone who may read it can see that it is being tuned. nil removes the mark.
func (b *backup) label(ctx context.Context, value any) error {
	w := b.workload
	patch := map[string]any{"metadata": map[string]any{"labels": map[string]any{workload.TuningLabel: value}}}
	if _, err := w.Patch(ctx, types.MergePatchType, patch, meta.PatchOptions{}); err != nil {
		return w.Client.Explain("patch "+w.String(), err)
	}
	return ownership.Return(ctx, w.API(), w.Name, b.record.Owners)
}

// Unfinished reports whether a tuning of w is running or was killed. Early releases set no label, so a backup alone counts too.
func Unfinished(ctx context.Context, w *workload.Workload) bool {
	if w.State().Tuned {
		return true
	}
	_, err := readBackup(ctx, w)
	return err == nil
}

// Warning says that a tuning of w is unfinished, and what to do.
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
