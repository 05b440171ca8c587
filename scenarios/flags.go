package scenarios

import (
	"github.com/spf13/pflag"
)

// FlagGroup is flags that belong together in help.
type FlagGroup struct {
	Title string
	Flags *pflag.FlagSet
}

// RunFlags binds the flags of a run to s. A scenario file's keys are the same flags, in camelCase.
func (s *Scenario) RunFlags() []FlagGroup {
	return []FlagGroup{
		{"Target", s.targetFlags()}, {"Load", s.loadFlags()}, {"Rollout", s.rolloutFlags()},
		{"Budget", s.budgetFlags(true)}, {"Results", s.outputFlags(true)}, {"Agent", s.agentFlags()},
	}
}

// LoadFlags binds the flags of load that runs alone.
func (s *Scenario) LoadFlags() []FlagGroup {
	return []FlagGroup{{"Load", s.loadFlags()}, {"Budget", s.budgetFlags(false)}, {"Results", s.outputFlags(false)}}
}

func (s *Scenario) allFlags() *pflag.FlagSet {
	all := newFlagSet()
	for _, group := range s.RunFlags() {
		all.AddFlagSet(group.Flags)
	}
	return all
}

func (s *Scenario) loadFlags() *pflag.FlagSet {
	f := newFlagSet()
	f.Var((*rateValue)(&s.Rate), "rate", "requests a second, all lanes together")
	f.StringVar(&s.Connections, "connections", s.Connections, "the `lanes`: new, reuse or both (default both; new for FastCGI)")
	f.Var((*durationValue)(&s.ResponseTimeout), "response-timeout", "how long a request may take")
	f.StringVar(&s.Protocol, "protocol", s.Protocol, "the `protocol`: http, https, fastcgi, h2, h2c, grpc, grpcs, ws or wss (default: from the URL or the Service's port)")
	f.StringVarP(&s.Method, "method", "X", s.Method, "the request's `method` (default GET; POST with a body)")
	f.StringVar(&s.Path, "path", s.Path, "the request's `path` and query; for gRPC, /package.Service/Method (default: the health check)")
	f.StringVar(&s.Host, "host", s.Host, "the `name` for the Host header and for TLS")
	f.StringArrayVarP(&s.Headers, "header", "H", s.Headers, "a request `header`, as 'Name: value'; repeatable")
	f.StringVar(&s.Body, "body", s.Body, "the request's body, as `text` or @FILE; for gRPC, JSON or serialized protobuf; for WebSocket, a message")
	f.StringVar(&s.Targets, "targets", s.Targets, "a `file` of vegeta targets to send in turn")
	f.StringVar(&s.Script, "script", s.Script, "FastCGI's SCRIPT_FILENAME, a `path` inside the container")
	f.StringArrayVar(&s.Params, "param", s.Params, "a FastCGI parameter, as `NAME=VALUE`; repeatable")
	f.StringVar(&s.CACert, "cacert", s.CACert, "a PEM `file` of the authorities to trust for the load")
	f.StringVar(&s.Cert, "cert", s.Cert, "a PEM `file` with the load's client certificate")
	f.StringVar(&s.Key, "key", s.Key, "a PEM `file` with that certificate's key")
	f.BoolVarP(&s.Insecure, "insecure", "k", s.Insecure, "do not verify the certificate of the load's target")
	f.StringVar(&s.ExpectStatus, "expect-status", s.ExpectStatus, "the good statuses, as a `list` like 200,301-302,4xx (default 2xx,3xx); for gRPC, like ok,not-found")
	f.StringVar(&s.ExpectBody, "expect-body", s.ExpectBody, "`text` that a good answer's body holds")
	return f
}

func (s *Scenario) targetFlags() *pflag.FlagSet {
	f := newFlagSet()
	f.StringVar(&s.Service, "service", s.Service, "send load to this Service, as `NAME[:PORT]` (default: the one that selects the pods)")
	f.StringVar(&s.Via, "via", s.Via, "the Service's `address` to use: clusterip, nodeport or loadbalancer (default clusterip)")
	f.StringVar(&s.IPFamily, "ip-family", s.IPFamily, "the `family` of that address: ipv4 or ipv6 (default: the Service's first)")
	f.StringVar(&s.Ingress, "ingress", s.Ingress, "send load through the Ingress of this `name`")
	f.StringVar(&s.URL, "url", s.URL, "send load to this `URL`")
	f.StringVar(&s.From, "from", s.From, "the `place` to send from: local or cluster (default: local with --url or inside a pod)")
	f.StringVar(&s.PodHeader, "pod-header", s.PodHeader, "a response `header` in which the application names its pod")
	f.StringVar(&s.PodChecks, "pod-checks", s.PodChecks, "`when` to connect straight to starting and stopping pods: auto, on or off")
	f.StringVar(&s.Witness, "witness", s.Witness, "`when` to read the pods' TCP counters through exec, to show that the load reaches them: auto, on or off")
	f.BoolVar(&s.NoConntrack, "no-conntrack", s.NoConntrack, "do not read conntrack, even where that is permitted")
	return f
}

func (s *Scenario) agentFlags() *pflag.FlagSet {
	f, a := newFlagSet(), &s.Agent
	f.Var((*countValue)(&a.Count), "agents", "how many agents share the rate, spread over nodes")
	f.StringVar(&a.Image, "agent-image", a.Image, "an `image` with a shell, or with rollprobe")
	f.StringVar(&a.Binary, "agent-binary", a.Binary, "a `file` with a Linux build of rollprobe to copy in")
	f.StringArrayVar(&a.Labels, "agent-label", a.Labels, "a label, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.Annotations, "agent-annotation", a.Annotations, "an annotation, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.NodeSelector, "agent-node-selector", a.NodeSelector, "a label that its node must have, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.Tolerations, "agent-toleration", a.Tolerations, "a `taint` to tolerate, as KEY[=VALUE][:EFFECT] or *; repeatable")
	f.StringArrayVar(&a.Requests, "agent-requests", a.Requests, "its resource requests, as `cpu=200m,memory=256Mi` (default: 128Mi, and CPU by the rate)")
	f.StringArrayVar(&a.Limits, "agent-limits", a.Limits, "its resource limits, as `cpu=1,memory=1Gi` (default: 512Mi, and no limit on CPU)")
	f.Var((*durationValue)(&a.StartTimeout), "agent-start-timeout", "how long it may wait for a node and its image")
	f.StringVar(&a.ServiceAccount, "agent-service-account", a.ServiceAccount, "the `name` of its service account")
	f.StringArrayVar(&a.PullSecrets, "agent-pull-secret", a.PullSecrets, "the `name` of an image pull secret; repeatable")
	return f
}

func (s *Scenario) rolloutFlags() *pflag.FlagSet {
	f := newFlagSet()
	f.StringArrayVar(&s.SetImage, "set-image", s.SetImage, "roll by setting `CONTAINER=IMAGE`; repeatable")
	f.StringVar(&s.Patch, "patch", s.Patch, "roll by applying a strategic merge or JSON `patch`, given as text or a file")
	f.StringVar(&s.Apply, "apply", s.Apply, "roll by applying the manifests at this `path`")
	f.StringVar(&s.Exec, "exec", s.Exec, "roll by running this shell `command`")
	f.BoolVar(&s.NoTrigger, "no-trigger", s.NoTrigger, "wait for someone else's rollout")
	f.BoolVar(&s.RollbackOnFailure, "rollback-on-failure", s.RollbackOnFailure, "undo rollprobe's change if the rollout stalls or fails")
	f.Var((*durationValue)(&s.BaselineTime), "baseline-time", "how long load runs before the trigger")
	f.Var((*durationValue)(&s.SettleTime), "settle-time", "how long it runs on after the last old pod is gone")
	f.Var((*durationValue)(&s.Timeout), "timeout", "how long the rollout may take")
	f.Var((*durationValue)(&s.StallTimeout), "stall-timeout", "how long one error may hold the rollout up")
	return f
}

func (s *Scenario) budgetFlags(rollout bool) *pflag.FlagSet {
	f, b := newFlagSet(), &s.Budget
	f.Var(optional(&b.MaxDropped, "count", parseCount), "max-dropped", "how many requests may be dropped (default 0, if no other limit on drops is set)")
	f.Var(optional(&b.MaxDroppedRatio, "ratio", parseRatio), "max-dropped-ratio", "what share may be dropped, as 0.001 or 0.1%")
	f.Var((*outageValue)(&b.MaxOutage), "max-outage", "the longest stretch of drops less than 1s apart; 0 allows none")
	if rollout {
		f.BoolVar(&b.RequireReach, "require-reach", b.RequireReach, "do not pass without evidence that the load reached the workload's pods")
		f.Var((*phaseLimits)(&b.MaxDroppedIn), "max-dropped-in", "how many may be dropped in a phase, as `PHASE=COUNT`; repeatable")
		f.Var(nonZero{(*factorValue)(&b.MaxP99Ratio)}, "max-p99-ratio", "the rollout's p99 latency, as a multiple of the baseline's")
		f.Var(nonZero{(*durationValue)(&b.MaxRolloutTime)}, "max-rollout-time", "the time from the trigger until the last old pod is gone")
	}
	return f
}

func (s *Scenario) outputFlags(rollout bool) *pflag.FlagSet {
	f := newFlagSet()
	if rollout {
		f.Var((*countValue)(&s.Repeat), "repeat", "how many independent rollouts to measure")
		f.StringVar(&s.Baseline, "baseline", s.Baseline, "fail on more drops than the stored results at this `path` had")
	} else {
		f.Var((*durationValue)(&s.Duration), "duration", "how long to send load")
	}
	f.StringVar(&s.Record, "record", s.Record, "stream a recording to this `file`; several get numbers, or go into a folder/")
	f.AddFlagSet(s.Outputs.Flags())
	return f
}

func newFlagSet() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	return f
}
