package scenarios

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
	"github.com/rollprobe/rollprobe/scenarios/internal/results"
)

// natEntryLifetime is how long the kernel keeps the NAT entry of a connection to a dead pod, plus a margin.
const natEntryLifetime = 125 * time.Second

// Runner runs scenarios one after another, each rollout independent of those before it.
type Runner struct {
	// Cluster returns the cluster of a kubeconfig context, or the default one for "".
	// When it is nil, kubectl's rules apply.
	Cluster func(context string) probe.Cluster
	// Begin is called before each rollout, and Progress during it. Either may be nil.
	Begin    func(s *Scenario, round int)
	Progress func(probe.Progress)
	// Output takes the output of commands, and warnings. It may be nil.
	Output io.Writer

	// cleanAt is when each cluster's namespace will be free of stale NAT entries.
	cleanAt map[string]time.Time
}

// These are the calls by which a Runner acts on a cluster. Tests replace them.
var (
	deploy  = probe.Setup.Deploy
	prepare = probe.Prepare
	runPlan = func(ctx context.Context, plan *probe.Plan, progress func(probe.Progress)) (*report.Report, error) {
		return results.Analyze(plan.Run(ctx, progress))
	}
)

// Prepare checks a scenario against its cluster, and changes nothing. The plan is only for display: Run makes its own.
func (r *Runner) Prepare(ctx context.Context, s *Scenario) (*probe.Plan, error) {
	if err := s.checkWithRoom(); err != nil {
		return nil, err
	}
	options := s.Options
	options.Record = "" // its folder may not exist yet
	if len(s.Setup.Manifests) > 0 {
		return s.Setup.Preview(ctx, s.Cluster(r.Cluster), options)
	}
	return prepare(ctx, s.Cluster(r.Cluster), options, nil)
}

// Run runs every scenario, and writes the outputs that each names. It returns an error only if
// it changed nothing: any later trouble makes a scenario inconclusive.
func (r *Runner) Run(ctx context.Context, scenarios []*Scenario) (*report.Suite, error) {
	for _, s := range scenarios {
		if err := s.checkWithRoom(); err != nil {
			return nil, err
		}
	}
	var cases []report.Case
	for _, s := range scenarios {
		baseline, err := s.baselineRuns()
		var runs []*report.Report
		for round := 1; round <= s.Repeat && err == nil; round++ {
			var run *report.Report
			if run, err = r.rollOut(ctx, s, round, len(scenarios) > 1); err != nil {
				break
			}
			if runs = append(runs, run); run.Verdict == report.RolloutFailed && len(s.Setup.Manifests) == 0 {
				break // the next round would start from a stuck workload
			}
		}
		if len(scenarios) == 1 && len(runs) == 0 {
			return nil, err
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("it was interrupted")
		}
		c := report.NewCase(s.title(), runs, report.Expectation{Cause: s.ExpectCause, Stall: s.ExpectStall, Baseline: baseline}, err)
		c.Source = s.Source
		if err := s.Outputs.Write(s.Dir, report.NewSuite(c)); err != nil {
			// A scenario must not pass if its results were lost.
			if r.warn(err); c.Verdict == report.Pass {
				c.Verdict, c.Summary = report.Inconclusive, fmt.Sprintf("It passed, but %v.", err)
			}
		}
		cases = append(cases, c)
	}
	return report.NewSuite(cases...), nil
}

func (r *Runner) warn(err error) {
	if r.Output != nil {
		_, _ = fmt.Fprintln(r.Output, "rollprobe:", report.Plain(err.Error()))
	}
}

func (r *Runner) waiting(phase, reason string) {
	if r.Progress != nil {
		r.Progress(probe.Progress{Phase: phase, Waiting: reason})
	}
}

func (r *Runner) rollOut(ctx context.Context, s *Scenario, round int, inSuite bool) (*report.Report, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.Begin != nil {
		r.Begin(s, round)
	}
	options, cluster := s.Options, s.Cluster(r.Cluster)
	if s.Baseline != "" && !options.Budget.LimitsDrops() {
		options.Budget.MaxDroppedRatio = new(1.0) // the baseline replaces the default budget of no drops
	}
	var err error
	if options.Record, err = results.RecordPath(disk.Resolve(s.Dir, s.Record), s.title(), inSuite, round, s.Repeat); err != nil {
		return nil, err
	}
	if len(s.Setup.Manifests) > 0 {
		r.waiting("prepare", "deploying the manifests")
		var remove func() error
		if cluster, remove, err = deploy(s.Setup, ctx, cluster, options); err != nil {
			return nil, err
		}
		defer func() {
			r.waiting("finish", "deleting namespace "+cluster.Namespace)
			if err := remove(); err != nil {
				r.warn(err)
			}
		}()
	}
	return r.measure(ctx, cluster, options, r.Output, func(context.Context) error { return nil })
}

// measure runs one rollout, once the NAT entries that the last one left have expired.
// That wait may be long, so it calls recheck afterwards, which can still stop the rollout.
func (r *Runner) measure(ctx context.Context, in probe.Cluster, o probe.Options, output io.Writer, recheck func(context.Context) error) (*report.Report, error) {
	plan, err := prepare(ctx, in, o, output)
	if err != nil {
		return nil, err
	}
	// A new agent has a new source address, which matches no old NAT entry. A proxy between it and the pods keeps its address.
	load, place := plan.Header.Load, plan.Header.Workload.Context+"/"+plan.Header.Workload.Namespace
	newSource := load.From == "cluster" && load.Route == recording.Direct
	for !newSource && time.Now().Before(r.cleanAt[place]) {
		r.waiting("prepare", fmt.Sprintf("waiting out the last rollout's stale NAT entries, %d s left", time.Until(r.cleanAt[place])/time.Second+1))
		select {
		case <-time.After(time.Second / 4):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if err := recheck(ctx); err != nil {
		return nil, err
	}
	run, err := runPlan(ctx, plan, r.Progress)
	if err == nil && !newSource && mayLeaveStaleEntries(run, load.Route) {
		if r.cleanAt == nil {
			r.cleanAt = map[string]time.Time{}
		}
		r.cleanAt[place] = time.Now().Add(natEntryLifetime)
	}
	return run, err
}

// mayLeaveStaleEntries reports whether any connection may have gone unanswered.
func mayLeaveStaleEntries(run *report.Report, route recording.Route) bool {
	unanswered := []string{recording.Timeout, recording.Unreachable}
	if route != recording.Direct {
		unanswered = append(unanswered, "http-502", "http-503", "http-504")
	}
	return slices.ContainsFunc(unanswered, func(failure string) bool { return run.Errors[failure] > 0 })
}
