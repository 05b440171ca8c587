package probe

import (
	"cmp"
	"context"
	"slices"

	"github.com/rollprobe/rollprobe/probe/internal/accesslog"
	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// AddAccessLogs adds to an open recording what proxies logged of its requests. Its file stays as it is.
// Each of logs is a file or [NAMESPACE/]KIND/NAME. Only the latter needs the cluster, whose namespace is by default the recording's.
func AddAccessLogs(ctx context.Context, in Cluster, rec *recording.Recording, logs ...string) error {
	sources, err := accesslog.Parse(options.Options{AccessLogs: logs})
	if err != nil || len(sources) == 0 {
		return err
	}
	var client *cluster.Client
	if slices.ContainsFunc(sources, func(s *accesslog.Source) bool { return s.Path == "" }) {
		in.Namespace = cmp.Or(in.Namespace, cmp.Or(rec.Header.Workload, &recording.Workload{}).Namespace)
		if client, err = in.connect(); err != nil {
			return err
		}
	}
	if err := accesslog.Find(ctx, client, sources); err != nil {
		return err
	}
	return accesslog.AddTo(ctx, rec, sources)
}
