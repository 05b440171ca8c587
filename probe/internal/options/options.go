// Package options holds what the user asked for, as plain data that every part of a run can read.
package options

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const MaxFile = 16 << 20

type Options struct {
	// Name labels the run in its report.
	Name string
	// Workload is KIND/NAME.
	Workload string
	// Dir is the folder that relative paths, and the command of Exec, start from.
	Dir string

	Service, Ingress, URL string
	Via, IPFamily         string

	Protocol, Method, Path, Host string
	Headers                      []string
	Body, Targets                string
	Script                       string
	Params                       []string
	CACert, Cert, Key            string
	Insecure                     bool
	ExpectStatus, ExpectBody     string

	Rate            float64
	Connections     string
	ResponseTimeout time.Duration
	// Duration is for Load only.
	Duration time.Duration

	PodHeader, PodChecks, Witness string
	NoConntrack                   bool
	AccessLogs                    []string

	// Unconfirmed keeps a run that would change nothing from starting a pod for the witness, unless Witness is "on".
	Unconfirmed bool

	From  string
	Agent Agent

	SetImage           []string
	Patch, Apply, Exec string
	NoTrigger          bool
	RollbackOnFailure  bool

	BaselineTime, SettleTime time.Duration
	Timeout, StallTimeout    time.Duration

	Budget recording.Budget
	Record string

	// Extra holds the values of flags that have no field of their own, by the flag's name.
	Extra map[string]string
}

type Agent struct {
	Count                             int
	Image, Binary, ServiceAccount     string
	Labels, Annotations, NodeSelector []string
	Tolerations, PullSecrets          []string
	Requests, Limits                  []string
	StartTimeout                      time.Duration
}

// Resolve makes a relative path start from Dir.
func (o Options) Resolve(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(o.Dir, name)
}

func Pairs(flag string, arguments []string) (map[string]string, error) {
	read := map[string]string{}
	for _, argument := range arguments {
		key, value, found := strings.Cut(argument, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("--%s cannot be %q: write KEY=VALUE", flag, argument)
		}
		read[key] = value
	}
	return read, nil
}

// Check finds the mistakes in o that need no file to be read. flags describe most of its fields.
func (o Options) Check(flags []Flag) error {
	for _, f := range flags {
		if err := cmp.Or(o.checkValue(f), o.checkNotRecordedTo(f)); err != nil {
			return err
		}
	}
	return cmp.Or(o.checkNumbers(), o.checkCombinations(), o.checkBudget())
}

func (o Options) checkValue(f Flag) (err error) {
	switch value := f.Value(o); {
	case value == "":
	case f.Choices != nil && !slices.Contains(f.Choices, value):
		err = errors.New("choose from " + strings.Join(f.Choices, ", "))
	case f.Check != nil:
		err = f.Check(value)
	}
	if err != nil {
		return fmt.Errorf("--%s cannot be %q: %w", f.Name, f.Value(o), err)
	}
	return nil
}

// checkNotRecordedTo keeps the recording from replacing a file that the run reads.
func (o Options) checkNotRecordedTo(f Flag) error {
	if o.Record == "" || !f.Has(File) && !f.Has(AtFile) && !f.Has(Patch) {
		return nil
	}
	name := strings.TrimPrefix(f.Value(o), "@")
	record, _ := os.Stat(o.Resolve(o.Record)) // with no such file, there is nothing to lose
	if input, err := os.Stat(o.Resolve(name)); err == nil && input.Mode().IsRegular() && os.SameFile(record, input) {
		return fmt.Errorf("--record would overwrite %s, which the run reads: give it another file", name)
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
		{"agent-start-timeout", cmp.Or(o.Agent.StartTimeout, time.Minute)}, // 0 stands for the default
	} {
		if length.value < time.Millisecond || length.value > longest {
			return fmt.Errorf("--%s cannot be %s: give 1ms to 720h, such as 30s", length.flag, length.value)
		}
	}
	return nil
}

func (o Options) checkCombinations() error {
	for _, flag := range [][2]string{{"url", o.URL}, {"path", o.Path}, {"method", o.Method}} {
		if o.Targets != "" && flag[1] != "" {
			return AtMostOne("targets", flag[0])
		}
	}
	if o.Agent.Count > 1 && o.From == "local" {
		return AtMostOne("agents", "from local")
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
