package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// natMemory is how long the kernel keeps the NAT entry of a connection to a dead pod, and a margin.
const natMemory = 125 * time.Second

// Runner runs scenarios one after another, each rollout independent of those before it.
type Runner struct {
	// Cluster returns the cluster of a kubeconfig context, or the default one for "".
	// When it is nil, kubectl's rules apply.
	Cluster func(context string) probe.Cluster
	// Begin is told of each rollout before it starts, and Progress of how it goes. Either may be nil.
	Begin    func(s *Scenario, round int)
	Progress func(probe.Progress)
	// Output takes the output of commands, and warnings. It may be nil.
	Output io.Writer

	// cleanAt is when each cluster's namespace will be free of stale NAT entries.
	cleanAt map[string]time.Time
}

func (s *Scenario) title() string { return cmp.Or(s.Name, s.Workload) }

// Cluster says where the scenario runs. ofContext is as [Runner.Cluster], and may be nil.
func (s *Scenario) Cluster(ofContext func(context string) probe.Cluster) probe.Cluster {
	cluster := probe.Cluster{Context: s.Context}
	if ofContext != nil {
		cluster = ofContext(s.Context)
	}
	cluster.Namespace = cmp.Or(cluster.Namespace, s.Namespace)
	return cluster
}

// Prepare checks a scenario against its cluster, and changes nothing. The plan is for showing: Run makes its own.
func (r *Runner) Prepare(ctx context.Context, s *Scenario) (*probe.Plan, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if err := s.checkRoom(); err != nil {
		return nil, err
	}
	options := s.Options
	options.Record = "" // its folder may be still to make
	if len(s.Setup.Manifests) > 0 {
		return s.Setup.Preview(ctx, s.Cluster(r.Cluster), options)
	}
	return probe.Prepare(ctx, s.Cluster(r.Cluster), options, nil)
}

// Run runs every scenario, and writes the outputs that each names. It returns an error only if
// it changed nothing: any later trouble makes a scenario inconclusive.
func (r *Runner) Run(ctx context.Context, scenarios []*Scenario) (*report.Suite, error) {
	for _, s := range scenarios {
		if err := cmp.Or(s.Check(), s.checkRoom()); err != nil {
			return nil, err
		}
	}
	var cases []report.Case
	for _, s := range scenarios {
		baseline, err := s.baselineRuns()
		var runs []*report.Report
		for round := 1; round <= s.Repeat && err == nil; round++ {
			var run *report.Report
			if run, err = r.rollOut(ctx, s, round, len(scenarios) > 1); err == nil {
				runs = append(runs, run)
			}
			if err == nil && run.Verdict == report.RolloutFailed && len(s.Setup.Manifests) == 0 {
				break // the next would start from a stuck workload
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
			// A pass whose results were lost must not look like any other.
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

func (r *Runner) report(p probe.Progress) {
	if r.Progress != nil {
		r.Progress(p)
	}
}

func (r *Runner) rollOut(ctx context.Context, s *Scenario, round int, among bool) (*report.Report, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.Begin != nil {
		r.Begin(s, round)
	}
	options, cluster := s.Options, s.Cluster(r.Cluster)
	if s.Baseline != "" && !options.Budget.LimitsDrops() {
		options.Budget.MaxDroppedRatio = new(1.0) // the baseline is the limit
	}
	var err error
	if options.Record, err = s.recordPath(round, among); err != nil {
		return nil, err
	}
	if len(s.Setup.Manifests) > 0 {
		r.report(probe.Progress{Phase: "prepare", Waiting: "deploying the manifests"})
		var remove func() error
		if cluster, remove, err = s.Setup.Deploy(ctx, cluster, options); err != nil {
			return nil, err
		}
		defer func() {
			r.report(probe.Progress{Phase: "finish", Waiting: "deleting namespace " + cluster.Namespace})
			if err := remove(); err != nil {
				r.warn(err)
			}
		}()
	}
	plan, err := probe.Prepare(ctx, cluster, options, r.Output)
	if err != nil {
		return nil, err
	}
	return r.measure(ctx, plan, func() error { return nil })
}

// measure waits until nothing is left of the last rollout. As that may be long, it then asks stillWanted.
func (r *Runner) measure(ctx context.Context, plan *probe.Plan, stillWanted func() error) (*report.Report, error) {
	// An agent has a source address of its own, which no earlier entry can match. A proxy has not.
	load, place := plan.Header.Load, plan.Header.Workload.Context+"/"+plan.Header.Workload.Namespace
	ownSource := load.From == "cluster" && load.Route == recording.Direct
	for !ownSource && time.Now().Before(r.cleanAt[place]) {
		r.report(probe.Progress{Phase: "prepare", Waiting: fmt.Sprintf("waiting out the last rollout's stale NAT entries, %d s left",
			time.Until(r.cleanAt[place])/time.Second+1)})
		select {
		case <-time.After(time.Second / 4):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if err := stillWanted(); err != nil {
		return nil, err
	}
	rec, err := plan.Run(ctx, r.Progress)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rec.Close() }()
	run, err := report.Analyze(rec)
	if err == nil && !ownSource && mayLeaveStaleEntries(run, load.Route) {
		if r.cleanAt == nil {
			r.cleanAt = map[string]time.Time{}
		}
		r.cleanAt[place] = time.Now().Add(natMemory)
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

var notForFiles = regexp.MustCompile(`[^\pL\pN._=]+`)

func (s *Scenario) fileName() string {
	return strings.Trim(notForFiles.ReplaceAllString(s.title(), "-"), "-.")
}

// recordPath gives each rollout a file of its own, and makes its folder.
func (s *Scenario) recordPath(round int, among bool) (string, error) {
	path := resolve(s.Dir, s.Record)
	if path == "" {
		return "", nil
	}
	var marks []string
	if info, err := os.Stat(path); err == nil && info.IsDir() || os.IsPathSeparator(path[len(path)-1]) {
		path = filepath.Join(path, s.fileName()+".rec")
	} else if among {
		marks = append(marks, s.fileName())
	}
	if s.Repeat > 1 {
		marks = append(marks, fmt.Sprint(round))
	}
	extension := filepath.Ext(path)
	path, err := filepath.Abs(strings.Join(append([]string{strings.TrimSuffix(path, extension)}, marks...), "-") + extension)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	return path, err
}
