package clustertest

import (
	"context"
	"fmt"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// keepRoutesBusy changes an endpoint that nothing uses, all the time, as a shared cluster does. An idle
// kube-proxy can drop a route before its pod has stopped, and a test that expects a race would see none.
func keepRoutesBusy() {
	const (
		service = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "churn"}, "spec": {"ports": [{"port": 80}]}}`
		slice   = `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": [{"port": %d}],
			"metadata": {"name": "churn", "labels": {"kubernetes.io/service-name": "churn"}}, "endpoints": [{"addresses": ["10.200.0.1"]}]}`
	)
	ctx, options := context.Background(), meta.PatchOptions{FieldManager: "test"}
	if _, err := kube.CoreV1().Services("default").Patch(ctx, "churn", types.ApplyPatchType, []byte(service), options); err != nil {
		panic(err)
	}
	for turn := 0; ; turn++ {
		// One test takes the API server away for a while.
		_, _ = kube.DiscoveryV1().EndpointSlices("default").Patch(ctx, "churn", types.ApplyPatchType, fmt.Appendf(nil, slice, 1000+turn%100), options)
		time.Sleep(400 * time.Millisecond)
	}
}
