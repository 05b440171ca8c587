package evidence

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/accesslog"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// accessLogs are the logs of the proxies in front of the pods, which name the pod that each request was sent to.
// They may be in other namespaces, so package manifests asks each for its permissions.
var accessLogs = Source{
	Flag: options.Flag{
		Name: "access-log", Usage: "a proxy's log, which names each request's pod: a `FILE`, or [NAMESPACE/]KIND/NAME for its pods' logs; repeatable",
		Field: func(o *options.Options) any { return &o.AccessLogs },
	},
	plan: planAccessLogs,
}

func planAccessLogs(ctx context.Context, in Context, p *Plan) error {
	sources, err := accesslog.Parse(in.Options)
	if err != nil || len(sources) == 0 || in.ReadOnly {
		return err
	}
	for _, source := range sources {
		if source.Path == "" {
			p.Actions = append(p.Actions, "read the logs of "+source.Name())
		} else if info, err := os.Stat(source.Path); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("--access-log %s is not a regular file, and a run reads it only at its end: give a file, or KIND/NAME", source.Path)
		}
	}
	config := &p.Sender.Load
	p.Collectors = append(p.Collectors, func(ctx context.Context, run Run) Collector {
		return logCollector{run, accesslog.Follow(ctx, sources, config.Marking.Marker)}
	})
	return accesslog.Find(ctx, in.Client, sources)
}

type logCollector struct {
	run  Run
	logs *accesslog.Follower
}

func (logCollector) Step(context.Context, Stage) (string, *recording.End) { return "", nil }

func (c logCollector) Finish(ctx context.Context, drops map[uint64]recording.Stage) {
	for _, fact := range c.logs.Finish(ctx, c.run.GoodAnswers(), drops) {
		c.run.Record(fact)
	}
}

var markRequests = options.Flag{
	Name: "mark-requests", Usage: "add a query parameter to each request, as --access-log does, for a later 'report --access-log'", Switch: true,
}

// marks let a request be found in a proxy's log. Unless they are asked for, the URL stays as it is.
var marks = Source{
	Flag: markRequests,
	plan: func(_ context.Context, in Context, p *Plan) error {
		config := &p.Sender.Load
		asked := len(in.Options.AccessLogs) > 0 || markRequests.Value(in.Options) != ""
		isGRPC, isFastCGI := strings.HasPrefix(config.Protocol, "grpc"), config.Protocol == "fastcgi"
		ownAgent := slices.ContainsFunc(config.Targets, func(t vegeta.Target) bool { return t.Header.Get("User-Agent") == "" })
		if !in.ReadOnly && !isFastCGI {
			config.Marking.InQuery, config.Marking.InAgent = asked && !isGRPC, (asked || !config.Direct) && ownAgent
		}
		switch {
		case !asked || in.ReadOnly:
		case isFastCGI:
			p.Notes = append(p.Notes, "FastCGI load crosses no HTTP proxy, so no access log has it: send HTTP to the proxy, with --service, --ingress or --url.")
		case isGRPC && !ownAgent:
			p.Notes = append(p.Notes, "gRPC calls are found in an access log by their User-Agent: drop yours from --header.")
		}
		return nil
	},
}
