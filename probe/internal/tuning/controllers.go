package tuning

import (
	"context"
	"maps"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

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
