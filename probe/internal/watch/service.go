package watch

import (
	"context"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

// Service calls changed for each later update of service, and for its deletion, until ctx ends.
func Service(ctx context.Context, client *cluster.Client, service *core.Service, changed func(gone bool)) {
	api := client.CoreV1().Services(client.Namespace)
	s := &stream{
		resource: "services", options: meta.ListOptions{FieldSelector: "metadata.name=" + service.Name},
		list: listing(api.List), watch: api.Watch, hangup: client.Hangup,
		apply: func(o runtime.Object, gone bool) { changed(gone || o.(*core.Service).DeletionTimestamp != nil) },
		// The workload's own streams record an outage.
		interrupted: func(time.Time, error) {}, resumed: func() {},
		known: map[types.UID]lastState{service.UID: {service.ResourceVersion, service}}, currentAt: time.Now(),
	}
	s.run(ctx)
}
