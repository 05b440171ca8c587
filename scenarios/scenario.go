// Package scenarios says what to run: it fills a Scenario from flags or from a file, and runs
// scenarios as a suite.
package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios/internal/disk"
	"github.com/rollprobe/rollprobe/scenarios/internal/results"
)

const maxRepeat = 1000

// Scenario is a run, and what to do around it. Flags and files both fill this type.
type Scenario struct {
	probe.Options
	// Context and Namespace, if set, override the cluster's.
	Context, Namespace string
	// Setup, if it has manifests, is deployed into a throw-away namespace for each rollout.
	Setup  probe.Setup
	Repeat int
	// ExpectCause is the cause that the largest finding must have, and ExpectStall the stall reason.
	// With neither, the scenario expects a pass.
	ExpectCause, ExpectStall string
	// Baseline is the path of stored results to compare with.
	Baseline string
	Outputs  Outputs
	// Source is the file and line that it came from.
	Source string
}

// Outputs names the files that results are written to. Its fields are JSON, JUnit, Markdown, HTML, MetricsFile and WritePatch,
// and the URL Pushgateway. Its methods are Flags, Check, CheckRoom and Write.
type Outputs = results.Outputs

// ReadResults returns the runs stored at path: a recording, the JSON of a run or a suite, or a folder of those.
func ReadResults(path string) ([]*report.Report, error) { return results.Read(path) }

// Default returns a scenario with every flag's default.
func Default() Scenario { return Scenario{Options: probe.DefaultOptions(), Repeat: 1} }

// Check finds every mistake that can be found without a cluster.
func (s *Scenario) Check() error {
	switch {
	case s.Workload == "":
		return errors.New("no workload is named: give one as KIND/NAME, such as deploy/web")
	case s.Repeat < 1 || s.Repeat > maxRepeat:
		return fmt.Errorf("--repeat cannot be %d: give 1 to %d", s.Repeat, maxRepeat)
	case s.ExpectCause != "" && !slices.Contains(report.Causes(), s.ExpectCause):
		return fmt.Errorf("expectCause cannot be %q: choose from %s", s.ExpectCause, strings.Join(report.Causes(), ", "))
	case s.ExpectStall != "" && !slices.Contains(recording.StallReasons(), s.ExpectStall):
		return fmt.Errorf("expectStall cannot be %q: choose from %s", s.ExpectStall, strings.Join(recording.StallReasons(), ", "))
	case s.Repeat > 1 && len(s.Setup.Manifests) == 0 && s.given("once") != nil:
		return errors.New("a change rolls the workload only once, so it cannot be repeated: make it first, and repeat a restart")
	case s.Namespace != "" && len(s.Setup.Manifests) > 0:
		return errors.New("a scenario with manifests runs in a namespace of its own: drop namespace")
	}
	if err := s.Options.Check(); err != nil {
		return err
	}
	if err := disk.CheckWritable(cmp.Or(disk.Resolve(s.Dir, s.Record), os.DevNull)); err != nil && !errors.Is(err, syscall.EISDIR) {
		return fmt.Errorf("--record cannot be written (%w): give it another path", err)
	}
	if _, err := s.baselineRuns(); err != nil {
		return err
	}
	if err := s.Outputs.Check(s.Dir, s.Files()...); err != nil {
		return err
	}
	return s.Setup.Check(s.Options)
}

// checkWithRoom is Check, and also fails if a disk is too full for the results.
func (s *Scenario) checkWithRoom() error {
	if err := s.Check(); err != nil {
		return err
	}
	if err := disk.CheckRoom(cmp.Or(disk.Resolve(s.Dir, s.Record), os.DevNull)); err != nil {
		return fmt.Errorf("--record cannot be written (%w): free some space, or give it another path", err)
	}
	return s.Outputs.CheckRoom(s.Dir)
}

// Files lists the files that the scenario reads or records to, which no output may overwrite.
// Its baseline is not among them: storing new results there is how a baseline is renewed.
func (s *Scenario) Files() []string {
	files := slices.Concat(s.Setup.Manifests, []string{s.Record}, s.AccessLogs, s.given("file"), s.given("patch"))
	if strings.HasPrefix(s.Body, "@") {
		files = append(files, s.Body)
	}
	for i, file := range files {
		files[i] = disk.Resolve(s.Dir, strings.TrimPrefix(file, "@"))
	}
	return files
}

// baselineRuns returns the stored runs to compare this scenario with.
func (s *Scenario) baselineRuns() ([]*report.Report, error) {
	if s.Baseline == "" {
		return nil, nil
	}
	stored, err := results.Read(disk.Resolve(s.Dir, s.Baseline))
	if err != nil {
		return nil, fmt.Errorf("--baseline: %w", err)
	}
	if runs := results.Baseline(stored, s.Name, s.Workload); len(runs) > 0 {
		return runs, nil
	}
	return nil, fmt.Errorf("--baseline: %s holds no finished rollout of %s: store one with --json or --record", s.Baseline, s.title())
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
