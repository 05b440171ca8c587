package scenarios

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// search decides what to try next. It knows of the cluster only through measure and patch.
type search struct {
	*Tuner
	pod     recording.PodSpec
	status  recording.Status
	measure func(candidate) (*report.Report, error)
	patch   func(probe.Settings) (map[string]any, error)
	result  *report.Tuning

	// outlast is the longest that a request was seen to need a pod after its deletion, in seconds.
	outlast float64
	edited  bool
	// doubt is why a trial that passed may not have reached the pods.
	doubt string
}

// run fills in the result, and returns the settings behind its patch.
func (s *search) run(tries []candidate) (best candidate) {
	if len(tries) > 0 {
		best = s.compare(tries)
	} else {
		best = s.find()
	}
	if s.result.Verdict == report.Pass || s.result.Remaining != nil {
		s.result.Patch, _ = s.patch(best.Settings) // it was made before, for its trial
	}
	if s.result.Verdict == report.Pass && s.doubt != "" {
		s.result.Summary += " That the load reached its pods is assumed, not shown. " + s.doubt
	}
	return best
}

// find is the story of a tuning: mend, trim, add a margin, confirm, and start again if that fails.
func (s *search) find() (c candidate) {
	run := s.trial("measure", c)
	for run != nil {
		if run.Verdict != report.Pass {
			next, found := s.mend(c, run)
			if !found {
				return c
			}
			c, run = next, s.trial("fix", next)
			continue
		}
		var goOn bool
		if c, goOn = s.trim(c); !goOn {
			return c
		}
		for clean := 0; run != nil && run.Verdict == report.Pass; clean++ {
			if clean == s.Confirm {
				s.conclude(report.Pass, "With %s, %s.", c.describe(), inARow(s.Confirm))
				if c.describe() == asFound {
					s.conclude(report.Pass, "Nothing needs to change: %s.", inARow(s.Confirm+1))
				}
				return c
			}
			run = s.trial("confirm", c)
		}
	}
	return c
}

func inARow(count int) string {
	if count == 1 {
		return "one more rollout dropped nothing"
	}
	return fmt.Sprintf("%d rollouts in a row dropped nothing", count)
}

func (s *search) conclude(verdict report.Verdict, format string, args ...any) {
	s.result.Verdict, s.result.Summary = verdict, fmt.Sprintf(format, args...)
}

// trial returns nil, with the result concluded, when the tuning cannot go on.
func (s *search) trial(purpose string, c candidate) *report.Report {
	for repeated := false; ; repeated = true {
		if len(s.result.Trials) == s.MaxTrials {
			s.conclude(report.Inconclusive, "No settings were proven within %d trials: raise --max-trials.", s.MaxTrials)
			return nil
		}
		run, err := s.measure(c)
		if s.edited = errors.Is(err, probe.ErrEdited); s.edited {
			s.conclude(report.Inconclusive, "Someone else changed %s, so the tuning stopped.", s.result.Workload)
			return nil
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("it was interrupted")
		}
		if err != nil {
			s.conclude(report.Inconclusive, "The tuning stopped: %v.", err)
			return nil
		}
		s.result.Trials = append(s.result.Trials, run.Trial(purpose, c.describe()))
		// Neither a busy prober nor what an earlier rollout left behind says anything of these settings.
		spoiled := run.Reason == recording.RateNotHeld ||
			run.Verdict == report.Fail && len(run.Findings) == 1 && run.Findings[0].Cause == "stale-route"
		switch {
		case spoiled && !repeated && len(s.Try) == 0:
			continue
		case run.Verdict != report.Pass && run.Verdict != report.Fail:
			s.conclude(run.Verdict, "The tuning stopped at trial %d. %s", len(s.result.Trials), run.Summary)
			return nil
		}
		if run.Verdict == report.Pass && run.Reach != nil && run.Reach.State == "assumed" {
			s.doubt = run.Reach.Evidence
		}
		for _, finding := range run.Findings {
			s.outlast = max(s.outlast, finding.Outlast)
		}
		return run
	}
}

// mend takes the fix of the largest finding that has one which may be made.
func (s *search) mend(c candidate, run *report.Report) (next candidate, found bool) {
	before, _ := s.patch(c.Settings)
	var obstacle error
	for i, finding := range run.Findings {
		next, err := s.withFix(c, finding)
		var after map[string]any
		if err == nil {
			after, err = s.patch(next.Settings)
		}
		if err == nil && !reflect.DeepEqual(before, after) {
			return next, true
		}
		if i == 0 {
			obstacle = err
		}
	}
	if len(run.Findings) == 0 {
		s.conclude(report.Fail, "%s", run.Summary)
		return c, false
	}
	s.result.Remaining = &run.Findings[0]
	if obstacle == nil {
		obstacle = errors.New("no rollout setting mends that")
	}
	s.conclude(report.Fail, "%d requests are still dropped, the most by %s, and %v.", run.Requests.Dropped, run.Findings[0].Cause, obstacle)
	return c, false
}

// trim finds the shortest clean sleep, upwards from what the evidence rules out, and adds the margin.
func (s *search) trim(c candidate) (trimmed candidate, goOn bool) {
	server := s.pod.Server()
	clean, tuned := c.Sleeps[server.Name]
	if !tuned || s.outlast == 0 {
		return c, true
	}
	shortest := clean
	for sleep := max(int(s.outlast), int(server.Sleep().Seconds())) + 1; sleep < clean; sleep = max(sleep, int(s.outlast)) + 1 {
		// Trimming must leave enough trials for the proof.
		if len(s.result.Trials)+1+s.Confirm > s.MaxTrials {
			break
		}
		run := s.trial("trim", c.withSleepsMoved(sleep-clean))
		if run == nil {
			return c, false
		}
		if run.Verdict == report.Pass {
			shortest = sleep
			break
		}
	}
	margin := int(math.Ceil(float64(shortest) * s.Margin))
	s.result.Margin = fmt.Sprintf("The shortest clean sleep was %d s, and requests had needed a pod for up to %.1f s after its deletion. "+
		"The patch adds %d s (%.0f%%, rounded up).", shortest, s.outlast, margin, 100*s.Margin)
	return c.withSleepsMoved(shortest + margin - clean), true
}

// withSleepsMoved keeps the containers in their order of stopping.
func (c candidate) withSleepsMoved(by int) candidate {
	c.Sleeps = maps.Clone(c.Sleeps)
	for container := range c.Sleeps {
		c.Sleeps[container] = max(1, c.Sleeps[container]+by)
	}
	return c
}

// compare measures each candidate once, and prefers the first that is clean.
func (s *search) compare(tries []candidate) (best candidate) {
	var clean []candidate
	for _, c := range tries {
		run := s.trial("try", c)
		if run == nil {
			return best
		}
		if run.Verdict == report.Pass {
			clean = append(clean, c)
		}
	}
	if len(clean) == 0 {
		s.conclude(report.Fail, "Each of the %d settings tried dropped requests.", len(tries))
		return best
	}
	s.conclude(report.Pass, "%d of the %d settings tried dropped nothing, the first with %s. One clean rollout may be luck: "+
		"confirm it with 'run --repeat'.", len(clean), len(tries), clean[0].describe())
	return clean[0]
}

func (s *search) allows(setting string) error {
	if len(s.Settings) == 0 || slices.ContainsFunc(s.Settings, func(name string) bool { found, _ := settingNamed(name); return found == setting }) {
		return nil
	}
	return fmt.Errorf("its fix changes %s, which --settings leaves out", setting)
}
