package scenarios

import "github.com/spf13/pflag"

// FlagGroup is flags that belong together in help.
type FlagGroup struct {
	Title string
	Flags *pflag.FlagSet
}

// RunFlags binds the flags of a run to s. A scenario file's keys are the same flags, in camelCase.
func (s *Scenario) RunFlags() []FlagGroup {
	return []FlagGroup{
		{"Target", s.FlagsOf("target")}, {"Load", s.loadFlags()}, {"Rollout", s.rolloutFlags()},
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
	f.Var(rateValue(&s.Rate), "rate", "requests a second, all lanes together")
	f.Var(durationValue(&s.ResponseTimeout), "response-timeout", "how long a request may take")
	f.AddFlagSet(s.FlagsOf("requests"))
	return f
}

func (s *Scenario) agentFlags() *pflag.FlagSet {
	f, a := newFlagSet(), &s.Agent
	f.Var(countValue(&a.Count), "agents", "how many agents share the rate, spread over nodes")
	f.StringVar(&a.Image, "agent-image", a.Image, "an `image` with a shell, or with rollprobe")
	f.StringVar(&a.Binary, "agent-binary", a.Binary, "a `file` with a Linux build of rollprobe to copy in")
	f.StringArrayVar(&a.Labels, "agent-label", a.Labels, "a label, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.Annotations, "agent-annotation", a.Annotations, "an annotation, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.NodeSelector, "agent-node-selector", a.NodeSelector, "a label that its node must have, as `KEY=VALUE`; repeatable")
	f.StringArrayVar(&a.Tolerations, "agent-toleration", a.Tolerations, "a `taint` to tolerate, as KEY[=VALUE][:EFFECT] or *; repeatable")
	f.StringArrayVar(&a.Requests, "agent-requests", a.Requests, "its resource requests, as `cpu=200m,memory=256Mi` (default: 128Mi, and CPU by the rate)")
	f.StringArrayVar(&a.Limits, "agent-limits", a.Limits, "its resource limits, as `cpu=1,memory=1Gi` (default: 512Mi, and no limit on CPU)")
	f.Var(durationValue(&a.StartTimeout), "agent-start-timeout", "how long it may wait for a node and its image")
	f.StringVar(&a.ServiceAccount, "agent-service-account", a.ServiceAccount, "the `name` of its service account")
	f.StringArrayVar(&a.PullSecrets, "agent-pull-secret", a.PullSecrets, "the `name` of an image pull secret; repeatable")
	return f
}

func (s *Scenario) rolloutFlags() *pflag.FlagSet {
	f := s.FlagsOf("trigger")
	f.BoolVar(&s.RollbackOnFailure, "rollback-on-failure", s.RollbackOnFailure, "undo rollprobe's change if the rollout stalls or fails")
	f.Var(durationValue(&s.BaselineTime), "baseline-time", "how long load runs before the trigger")
	f.Var(durationValue(&s.SettleTime), "settle-time", "how long it runs on after the last old pod is gone")
	f.Var(durationValue(&s.Timeout), "timeout", "how long the rollout may take")
	f.Var(durationValue(&s.StallTimeout), "stall-timeout", "how long one error may hold the rollout up")
	return f
}

func (s *Scenario) budgetFlags(rollout bool) *pflag.FlagSet {
	f, b := newFlagSet(), &s.Budget
	f.Var(optional(&b.MaxDropped, "count", parseCount), "max-dropped", "how many requests may be dropped (default 0, if no other limit on drops is set)")
	f.Var(optional(&b.MaxDroppedRatio, "ratio", parseRatio), "max-dropped-ratio", "what share may be dropped, as 0.001 or 0.1%")
	f.Var(outageValue(&b.MaxOutage), "max-outage", "the longest stretch of drops less than 1s apart; 0 allows none")
	if rollout {
		f.BoolVar(&b.RequireReach, "require-reach", b.RequireReach, "do not pass without evidence that the load reached the workload's pods")
		f.Var((*phaseLimits)(&b.MaxDroppedIn), "max-dropped-in", "how many may be dropped in a phase, as `PHASE=COUNT`; repeatable")
		f.Var(nonZero{factorValue(&b.MaxP99Ratio)}, "max-p99-ratio", "the rollout's p99 latency, as a multiple of the baseline's")
		f.Var(nonZero{durationValue(&b.MaxRolloutTime)}, "max-rollout-time", "the time from the trigger until the last old pod is gone")
	}
	return f
}

func (s *Scenario) outputFlags(rollout bool) *pflag.FlagSet {
	f := newFlagSet()
	if rollout {
		f.Var(countValue(&s.Repeat), "repeat", "how many independent rollouts to measure")
		f.StringVar(&s.Baseline, "baseline", s.Baseline, "fail on more drops than the stored results at this `path` had")
	} else {
		f.Var(durationValue(&s.Duration), "duration", "how long to send load")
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
