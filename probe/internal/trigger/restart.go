package trigger

import (
	"io"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var restart = Kind{
	Allow: (*workload.Kind).AllowChanging,
	read: func(options.Options) (Factory, error) {
		return func(w *workload.Workload, _ io.Writer) Trigger { return Restart(w) }, nil
	},
}

// Restart rolls w as kubectl rollout restart does. For an Argo Rollout this goes through the
// canary steps, which restartAt would skip.
func Restart(w *workload.Workload) *Change {
	return patching(w, "restart", "restart it", func(*unstructured.Unstructured) (types.PatchType, any, error) {
		patch := map[string]any{}
		// With whole seconds, a second restart within the same second would change nothing.
		err := unstructured.SetNestedField(patch, time.Now().Format(time.RFC3339Nano),
			"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
		return types.MergePatchType, patch, err
	})
}
