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

// Service tells changed of every later state of service, and of its end, until ctx ends.
func Service(ctx context.Context, client *cluster.Client, service *core.Service, changed func(gone bool)) {
	api := client.CoreV1().Services(client.Namespace)
	s := &stream{
		resource: "services", options: meta.ListOptions{FieldSelector: "metadata.name=" + service.Name},
		list: listing(api.List), watch: api.Watch, hangup: client.Hangup,
		apply: func(o runtime.Object, gone bool) { changed(gone || o.(*core.Service).DeletionTimestamp != nil) },
		// The workload's own streams tell of an outage.
		blind: func(time.Time, error) {}, seeing: func() {},
		known: map[types.UID]sighting{service.UID: {service.ResourceVersion, service}}, heard: time.Now(),
	}
	s.run(ctx)
}
