package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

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
	s.Outputs.Flags().VisitAll(func(flag *pflag.Flag) {
		if rollout || flag.Name != "write-patch" {
			f.AddFlag(flag)
		}
	})
	return f
}

func newFlagSet() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	return f
}

// flagValue is a flag or key, as people type it. Its range is checked in probe.Options.
type flagValue[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v flagValue[T]) Type() string   { return v.kind }
func (v flagValue[T]) String() string { return v.format(*v.target) }

func (v flagValue[T]) Set(text string) (err error) {
	*v.target, err = v.parse(text)
	return err
}

func countValue(p *int) pflag.Value    { return flagValue[int]{p, "count", parseCount, strconv.Itoa} }
func rateValue(p *float64) pflag.Value { return flagValue[float64]{p, "rate", parseRate, formatNumber} }
func factorValue(p *float64) pflag.Value {
	return flagValue[float64]{p, "factor", parseFactor, formatNumber}
}
func shareValue(p *float64) pflag.Value {
	return flagValue[float64]{p, "ratio", parseRatio, formatPercent}
}

func durationValue(p *time.Duration) pflag.Value {
	return flagValue[time.Duration]{p, "duration", parseDuration, formatDuration}
}

func formatNumber(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
func formatPercent(share float64) string { return fmt.Sprintf("%g%%", 100*share) }

// parseNumber refuses a comma: 1,500 is read one way in London and another in Berlin.
func parseNumber(text string) (float64, error) {
	if strings.Contains(text, ",") {
		return 0, errors.New("a comma is ambiguous: write 1500 or 1.5")
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, errors.New("give a number")
	}
	return number, nil
}

func parseCount(text string) (int, error) {
	number, err := parseNumber(text)
	if err == nil && (number != math.Trunc(number) || math.Abs(number) > math.MaxInt32) {
		err = errors.New("give a whole number")
	}
	return int(number), err
}

func parseFactor(text string) (float64, error) { return parseNumber(strings.TrimSuffix(text, "x")) }

func parseRatio(text string) (float64, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := parseNumber(digits)
	if percent {
		number /= 100
	}
	return number, err
}

var unitWords = strings.NewReplacer("milliseconds", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

// unitSpace is not any space: one between digits would turn "1 5s" into 15s.
var unitSpace = regexp.MustCompile(`[\s\pZ]*([a-zµ]+)[\s\pZ]*`)

func parseDuration(text string) (time.Duration, error) {
	length, err := time.ParseDuration(unitWords.Replace(unitSpace.ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "$1")))
	if err == nil {
		return length, nil
	}
	if _, err := parseNumber(text); err == nil {
		return 0, fmt.Errorf("a duration needs a unit: write %[1]ss for seconds, or %[1]sms", strings.TrimSpace(text))
	}
	return 0, errors.New("give a duration such as 500ms, 30s or 2m")
}

func formatDuration(length time.Duration) string {
	if length == 0 {
		return "0"
	}
	return strings.Replace(length.String(), "m0s", "m", 1)
}

// outageValue stores 0 as 1ns, as a Budget takes 0 for no limit.
func outageValue(p *time.Duration) pflag.Value {
	parse := func(text string) (time.Duration, error) {
		length, err := parseDuration(text)
		return cmp.Or(length, time.Nanosecond), err
	}
	return flagValue[time.Duration]{p, "duration", parse, func(length time.Duration) string {
		if length == time.Nanosecond {
			return "0s"
		}
		return formatDuration(length)
	}}
}

// nonZero refuses a limit of 0, which no rollout can meet and a Budget would ignore.
type nonZero struct{ pflag.Value }

func (v nonZero) Set(text string) error {
	err := v.Value.Set(text)
	if err == nil && v.String() == "0" {
		return errors.New("no rollout can meet that: give more, or leave it out for no limit")
	}
	return err
}

var ratePattern = regexp.MustCompile(`^(.*?)\s*(?:rps|(?:req|requests|r)?\s*/\s*([\d.]*)\s*([a-z]+))?$`)

func parseRate(text string) (float64, error) {
	wrong := errors.New("give requests a second, such as 200 or 200/s")
	match := ratePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, wrong
	}
	count, err := parseNumber(match[1])
	if err != nil && strings.Contains(text, ",") {
		return 0, err
	}
	period, badPeriod := parseDuration(cmp.Or(match[2], "1") + cmp.Or(match[3], "s"))
	if err != nil || badPeriod != nil || period <= 0 {
		return 0, wrong
	}
	return count / period.Seconds(), nil
}

// optional is a limit that applies only once it is set.
func optional[T any](p **T, kind string, parse func(string) (T, error)) pflag.Value {
	parseLimit := func(text string) (*T, error) {
		limit, err := parse(text)
		return &limit, err
	}
	return flagValue[*T]{p, kind, parseLimit, func(limit *T) string {
		if limit == nil {
			return ""
		}
		return fmt.Sprint(*limit)
	}}
}

type phaseLimits map[string]int

func (v *phaseLimits) Type() string { return "stringArray" }

func (v *phaseLimits) String() string {
	var pairs []string
	for _, phase := range slices.Sorted(maps.Keys(*v)) {
		pairs = append(pairs, phase+"="+strconv.Itoa((*v)[phase]))
	}
	return strings.Join(pairs, ",")
}

func (v *phaseLimits) Set(text string) error {
	if *v == nil {
		*v = phaseLimits{}
	}
	for pair := range strings.SplitSeq(text, ",") {
		phase, limit, _ := strings.Cut(pair, "=")
		count, err := parseCount(limit)
		if err != nil {
			return errors.New("write PHASE=COUNT, such as replace=3")
		}
		(*v)[strings.TrimSpace(phase)] = count
	}
	return nil
}
