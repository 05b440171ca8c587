package probe

import (
	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Options describe one run. Start from DefaultOptions. Each field is the flag of the same name,
// and docs/reference.md describes them.
type Options options.Options

// AgentOptions describe the pods that send load from inside the cluster.
type AgentOptions = options.Agent

// DefaultOptions returns what the command uses when no flag is given.
func DefaultOptions() Options { return Options(plan.Defaults()) }

// Check finds every mistake that shows without a cluster, those in the files named too.
func (o Options) Check() error {
	_, err := plan.Read(options.Options(o))
	return err
}

// AxisFlags binds to o the flags that choose the route, the sources of evidence and the trigger. A flag's annotations
// give its "choices", and say whether it is "secret", a "file" or "file-or-text", a "trigger", or one that works only "once".
func (o *Options) AxisFlags() (routes, sources, triggers *pflag.FlagSet) {
	into := (*options.Options)(o)
	return options.Bind(into, route.Flags()), options.Bind(into, evidence.Flags()), options.Bind(into, trigger.Flags())
}

// WorkloadKinds lists the kinds of workload that can be rolled, in lower case.
func WorkloadKinds() []string { return workload.KindNames() }
