package scenarios

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// searchIn runs the search where routes outlive a deletion by each of lags in turn, and then by the last.
func searchIn(change func(*search), lags ...float64) (*report.Tuning, int) {
	tuner := DefaultTuner()
	s := &search{
		Tuner: &tuner, result: &report.Tuning{Workload: &report.Workload{}},
		pod:   recording.PodSpec{Grace: 30 * time.Second, Containers: []recording.ContainerSpec{{Name: "app"}}},
		patch: func(s probe.Settings) (map[string]any, error) { return map[string]any{"sleep": s.Sleeps["app"]}, nil },
	}
	s.measure = func(c candidate) (*report.Report, error) {
		lag := lags[min(len(s.result.Trials), len(lags)-1)]
		if float64(c.Sleeps["app"]) > lag {
			return &report.Report{Verdict: report.Pass}, nil
		}
		return &report.Report{Verdict: report.Fail, Findings: []report.Finding{{
			Cause: "endpoint-race", Outlast: lag, Sleeps: map[string]int{"app": int(math.Ceil(2*lag)) + 1},
		}}}, nil
	}
	change(s)
	best := s.run(nil)
	return s.result, best.Sleeps["app"]
}

func purposes(result *report.Tuning) string {
	var all []string
	for _, trial := range result.Trials {
		all = append(all, trial.Purpose)
	}
	return strings.Join(all, " ")
}

func TestSearch(t *testing.T) {
	asIs := func(*search) {}
	for name, c := range map[string]struct {
		change  func(*search)
		lags    []float64
		verdict report.Verdict
		sleep   int
		trials  string
	}{
		"clean":                      {asIs, []float64{-1}, report.Pass, 0, "measure confirm confirm confirm"},
		"trims and adds a margin":    {asIs, []float64{5.9}, report.Pass, 8, "measure fix trim confirm confirm confirm"},
		"trims upwards":              {asIs, []float64{3.2, 3.2, 5.5}, report.Pass, 8, "measure fix trim trim confirm confirm confirm"},
		"a lucky first run":          {asIs, []float64{-1, 0.9}, report.Pass, 2, "measure confirm fix trim confirm confirm confirm"},
		"a confirmation that fails":  {asIs, []float64{0.9, 0.9, 0.9, 0.9, 3.5}, report.Pass, 5, "measure fix trim confirm confirm fix trim confirm confirm confirm"},
		"no trials to spare":         {func(s *search) { s.MaxTrials = 5 }, []float64{0.9}, report.Pass, 4, "measure fix confirm confirm confirm"},
		"too few trials":             {func(s *search) { s.MaxTrials = 4 }, []float64{0.9}, report.Inconclusive, 4, "measure fix confirm confirm"},
		"a setting that is left out": {func(s *search) { s.Settings = []string{"readinessProbe"} }, []float64{0.9}, report.Fail, 0, "measure"},
		"an edit by someone else": {func(s *search) {
			s.measure = func(candidate) (*report.Report, error) { return nil, probe.ErrEdited }
		}, nil, report.Inconclusive, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			result, sleep := searchIn(c.change, c.lags...)
			if result.Verdict != c.verdict || sleep != c.sleep || purposes(result) != c.trials {
				t.Errorf("got %s with %d s after %q, want %s with %d s after %q: %s",
					result.Verdict, sleep, purposes(result), c.verdict, c.sleep, c.trials, result.Summary)
			}
			if result.Verdict == report.Inconclusive && result.Patch != nil {
				t.Errorf("an unproven tuning has the patch %v", result.Patch)
			}
		})
	}
}

func TestTriesThatAreRefused(t *testing.T) {
	plan := &probe.Plan{Header: recording.Header{Workload: &recording.Workload{Kind: "Deployment"}}}
	for tries, want := range map[string]string{
		"nap=1s": "choose from preStop", "preStop": "preStop=A,B", "preStop=3": "with their unit", "grace=1.5s": "whole seconds",
		"maxSurge=many": "a count", "readiness=yes": "give tcp", "preStop=1s preStop=2s": "once",
		"preStop=1s,2s,3s,4s minReadySeconds=1s,2s,3s,4s": "over 12 combinations",
	} {
		choices, err := parseTries(strings.Fields(tries), 12)
		if err == nil {
			_, err = choices[0].candidate(plan)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("--try %s gives %v, want %q", tries, err, want)
		}
	}
}

func TestATuningKeepsItsTrialsDoubtOfReach(t *testing.T) {
	result, _ := searchIn(func(s *search) {
		s.measure = func(candidate) (*report.Report, error) {
			return &report.Report{Verdict: report.Pass, Reach: &report.Reach{State: "assumed", Evidence: "No shell."}}, nil
		}
	})
	if result.Verdict != report.Pass || !strings.HasSuffix(result.Summary, "assumed, not shown. No shell.") {
		t.Errorf("got %s: %s", result.Verdict, result.Summary)
	}
}
