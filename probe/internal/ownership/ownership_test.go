package ownership

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	apps "k8s.io/api/apps/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestReturnWritesOnlyAfterTheController(t *testing.T) {
	for name, c := range map[string]struct {
		// status.observedGeneration changes from stale to current after a second.
		stale, current any
		timeout, want  time.Duration
	}{
		"a Deployment":              {int64(1), int64(2), time.Minute, time.Second},
		"an Argo Rollout":           {"1", "2", time.Minute, time.Second},
		"a ConfigMap":               {nil, nil, time.Minute, 0},
		"a controller that is down": {int64(1), int64(1), time.Minute, observeLimit},
		"a short --request-timeout": {int64(1), int64(1), 4 * time.Second, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, client := time.Now(), fake.NewSimpleDynamicClient(runtime.NewScheme())
				client.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
					live, observed := &unstructured.Unstructured{}, c.stale
					live.SetGeneration(2)
					live.SetManagedFields([]meta.ManagedFieldsEntry{{Manager: "helm"}, {Manager: Manager}})
					if time.Since(began) >= time.Second {
						observed = c.current
					}
					if observed != nil {
						live.Object["status"] = map[string]any{"observedGeneration": observed}
					}
					return true, live, nil
				})
				var writes []time.Duration
				client.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
					writes = append(writes, time.Since(began))
					return true, &unstructured.Unstructured{}, nil
				})
				ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
				defer cancel()
				err := Return(ctx, client.Resource(apps.SchemeGroupVersion.WithResource("deployments")), "web", nil)
				if err != nil || len(writes) != 1 || writes[0] != c.want {
					t.Errorf("wrote at %v with error %v, want once at %s", writes, err, c.want)
				}
			})
		})
	}
}
