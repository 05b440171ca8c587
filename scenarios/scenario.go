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

// Default returns a scenario with every flag's default.
func Default() Scenario { return Scenario{Options: probe.DefaultOptions(), Repeat: 1} }

// Check finds every mistake that shows without a cluster.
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
	case s.Repeat > 1 && len(s.Setup.Manifests) == 0 && (len(s.SetImage) > 0 || s.Patch != "" || s.Apply != ""):
		return errors.New("a change rolls the workload only once, so it cannot be repeated: make it first, and repeat a restart")
	case s.Namespace != "" && len(s.Setup.Manifests) > 0:
		return errors.New("a scenario with manifests runs in a namespace of its own: drop namespace")
	}
	if err := s.Options.Check(); err != nil {
		return err
	}
	if err := checkWritable(cmp.Or(resolve(s.Dir, s.Record), os.DevNull)); err != nil && !errors.Is(err, syscall.EISDIR) {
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

func (s *Scenario) checkRoom() error {
	if err := checkRoom(cmp.Or(resolve(s.Dir, s.Record), os.DevNull)); err != nil {
		return fmt.Errorf("--record cannot be written (%w): free some space, or give it another path", err)
	}
	return s.Outputs.CheckRoom(s.Dir)
}

// Files lists the files that the scenario reads or records to, which no output may overwrite.
// Its baseline is not among them: storing new results there is how a baseline is renewed.
func (s *Scenario) Files() []string {
	files := slices.Concat(s.Setup.Manifests, []string{s.Record, s.Targets, s.CACert, s.Cert, s.Key, s.Apply, s.Patch, s.Setup.Patch})
	if strings.HasPrefix(s.Body, "@") {
		files = append(files, s.Body)
	}
	for i, file := range files {
		files[i] = resolve(s.Dir, strings.TrimPrefix(file, "@"))
	}
	return files
}
