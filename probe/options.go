package probe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/requests"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// Options describe one run. Start from DefaultOptions. Each field is the flag of the same name,
// and docs/reference.md describes them.
type Options options.Options

// AgentOptions describe the pods that send load from inside the cluster.
type AgentOptions = options.Agent

// DefaultOptions returns what the command uses when no flag is given.
func DefaultOptions() Options {
	return Options{
		Rate: 100, ResponseTimeout: 5 * time.Second, Duration: 10 * time.Second,
		PodChecks: "auto", Witness: "auto",
		Agent:        AgentOptions{Count: 1, Image: agent.DefaultImage, StartTimeout: agent.DefaultStartTimeout},
		BaselineTime: 5 * time.Second, SettleTime: 3 * time.Second,
		Timeout: 10 * time.Minute, StallTimeout: time.Minute,
	}
}

// Check finds every mistake that shows without a cluster, those in the files named too.
func (o Options) Check() error {
	_, err := o.read()
	return err
}

// inputs is what Options and the files that they name come to.
type inputs struct {
	requests *requests.Spec
	change
	agent agent.Spec
}

func (o Options) read() (in inputs, err error) {
	if o.Workload != "" {
		if _, _, err := workload.Parse(o.Workload); err != nil {
			return in, err
		}
	}
	for _, check := range []func() error{o.checkChoices, o.checkNumbers, o.checkCombinations, o.checkBudget, o.checkRecord} {
		if err := check(); err != nil {
			return in, err
		}
	}
	if in.requests, err = requests.Read(options.Options(o)); err != nil {
		return in, err
	}
	if in.change, err = o.readChange(); err != nil {
		return in, err
	}
	in.agent, err = o.readAgent()
	return in, err
}

func (o Options) checkChoices() error {
	for _, choice := range []struct{ flag, value, allowed string }{
		{"from", o.From, "local cluster"},
		{"via", o.Via, "clusterip nodeport loadbalancer"},
		{"ip-family", o.IPFamily, "ipv4 ipv6"},
		{"pod-checks", o.PodChecks, "auto on off"},
		{"witness", o.Witness, "auto on off"},
	} {
		if allowed := strings.Fields(choice.allowed); choice.value != "" && !slices.Contains(allowed, choice.value) {
			return fmt.Errorf("--%s cannot be %q: choose from %s", choice.flag, choice.value, strings.Join(allowed, ", "))
		}
	}
	return nil
}

func (o Options) checkNumbers() error {
	const lowestRate, highestRate, mostAgents, longest = 0.1, 1e6, 100, 30 * 24 * time.Hour
	if !(o.Rate >= lowestRate && o.Rate <= highestRate) {
		return fmt.Errorf("--rate cannot be %g: give 0.1 to 1000000 requests a second, such as 200", o.Rate)
	}
	if o.Agent.Count < 1 || o.Agent.Count > mostAgents {
		return fmt.Errorf("--agents cannot be %d: give 1 to %d", o.Agent.Count, mostAgents)
	}
	for _, length := range []struct {
		flag  string
		value time.Duration
	}{
		{"response-timeout", o.ResponseTimeout}, {"duration", o.Duration}, {"baseline-time", o.BaselineTime},
		{"settle-time", o.SettleTime}, {"timeout", o.Timeout}, {"stall-timeout", o.StallTimeout},
		{"agent-start-timeout", cmp.Or(o.Agent.StartTimeout, agent.DefaultStartTimeout)},
	} {
		if length.value < time.Millisecond || length.value > longest {
			return fmt.Errorf("--%s cannot be %s: give 1ms to 720h, such as 30s", length.flag, length.value)
		}
	}
	return nil
}

func (o Options) checkCombinations() error {
	for _, group := range []map[string]bool{
		{"--set-image": len(o.SetImage) > 0, "--patch": o.Patch != "", "--apply": o.Apply != "", "--exec": o.Exec != "", "--no-trigger": o.NoTrigger},
		{"--service": o.Service != "", "--ingress": o.Ingress != "", "--url": o.URL != ""},
		{"--via": o.Via != "", "--ingress": o.Ingress != "", "--url": o.URL != ""},
		{"--targets": o.Targets != "", "--url": o.URL != ""},
		{"--targets": o.Targets != "", "--path": o.Path != ""},
		{"--targets": o.Targets != "", "--method": o.Method != ""},
		{"--agents": o.Agent.Count > 1, "--from local": o.From == "local"},
		{"--rollback-on-failure": o.RollbackOnFailure, "--exec": o.Exec != "", "--no-trigger": o.NoTrigger},
	} {
		var given []string
		for flag, set := range group {
			if set {
				given = append(given, flag)
			}
		}
		if slices.Sort(given); len(given) > 1 {
			return fmt.Errorf("%s do not go together: keep one", strings.Join(given, " and "))
		}
	}
	return nil
}

func (o Options) checkBudget() error {
	b := o.Budget
	switch {
	case b.MaxDropped != nil && *b.MaxDropped < 0:
		return errors.New("--max-dropped cannot be negative: give 0 or more")
	case b.MaxDroppedRatio != nil && !(*b.MaxDroppedRatio >= 0 && *b.MaxDroppedRatio <= 1):
		return errors.New("--max-dropped-ratio is a share of the requests: give 0 to 1, or a percentage such as 0.1%")
	case b.MaxP99Ratio != 0 && !(b.MaxP99Ratio >= 1 && b.MaxP99Ratio <= 1e6):
		return errors.New("--max-p99-ratio is a multiple of the baseline's latency: give 1 or more")
	case b.MaxOutage < 0 || b.MaxRolloutTime < 0:
		return errors.New("--max-outage and --max-rollout-time cannot be negative: give a length such as 30s")
	}
	phases := []string{recording.Baseline, recording.ScaleUp, recording.Replace, recording.Drain, recording.Settle}
	for phase, limit := range b.MaxDroppedIn {
		if !slices.Contains(phases, phase) || limit < 0 {
			return fmt.Errorf("--max-dropped-in cannot be %s=%d: give a count for one of %s", phase, limit, strings.Join(phases, ", "))
		}
	}
	return nil
}

// checkRecord keeps the recording from replacing a file that the run reads.
func (o Options) checkRecord() error {
	record, _ := os.Stat(o.path(o.Record)) // with no such file, there is nothing to lose
	for _, name := range []string{o.Targets, o.CACert, o.Cert, o.Key, o.Apply, strings.TrimPrefix(o.Body, "@"), strings.TrimPrefix(o.Patch, "@")} {
		if input, err := os.Stat(o.path(name)); err == nil && input.Mode().IsRegular() && os.SameFile(record, input) {
			return fmt.Errorf("--record would overwrite %s, which the run reads: give it another file", name)
		}
	}
	return nil
}

func (o Options) path(name string) string { return options.Options(o).Resolve(name) }
