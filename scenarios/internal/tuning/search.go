package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// search fills in the result, and returns the settings that its patch makes.
func (s *Search) search(ctx context.Context) candidate {
	strategy := s.find
	if len(s.tries) > 0 {
		strategy = s.compare
	}
	best := strategy(ctx)
	if s.result.Verdict == report.Pass || s.result.Remaining != nil {
		s.result.Patch, _ = s.session.Patch(best.Settings) // this cannot fail, as the same patch was made for its trial
	}
	if s.result.Verdict == report.Pass && s.doubt != "" {
		// NewCase appends the sentence that every report uses for assumed reach.
		passed := &report.Report{Verdict: report.Pass, Summary: s.result.Summary, Reach: &report.Reach{State: "assumed"}}
		s.result.Summary = report.NewCase("", []*report.Report{passed}, report.Expectation{}, nil).Summary + " " + s.doubt
	}
	return best
}

// find applies fixes until a trial is clean, trims the sleep, and confirms the result. If that fails, it goes back to fixing.
func (s *Search) find(ctx context.Context) (c candidate) {
	run := s.trial(ctx, "measure", c)
	for run != nil {
		if run.Verdict != report.Pass {
			next, found := s.nextFix(c, run)
			if !found {
				return c
			}
			c, run = next, s.trial(ctx, "fix", next)
			continue
		}
		var goOn bool
		if c, goOn = s.trim(ctx, c); !goOn {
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
			run = s.trial(ctx, "confirm", c)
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

func (s *Search) conclude(verdict report.Verdict, format string, args ...any) {
	s.result.Verdict, s.result.Summary = verdict, fmt.Sprintf(format, args...)
}

// trial measures c. When the tuning cannot go on, it concludes the result and returns nil.
func (s *Search) trial(ctx context.Context, purpose string, c candidate) *report.Report {
	for repeated := false; ; repeated = true {
		if len(s.result.Trials) == s.MaxTrials {
			s.conclude(report.Inconclusive, "No settings were proven within %d trials: raise --max-trials.", s.MaxTrials)
			return nil
		}
		run, err := s.measure(ctx, c)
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
		// An overloaded prober, or an earlier rollout's NAT entries, say nothing about these settings: measure once more.
		spoiled := run.Reason == recording.RateNotHeld ||
			run.Verdict == report.Fail && len(run.Findings) == 1 && run.Findings[0].Cause == "stale-route"
		switch {
		case spoiled && !repeated && len(s.tries) == 0:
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

// nextFix adds to c the fix of the largest finding that has an allowed one. If there is none, it concludes the result.
func (s *Search) nextFix(c candidate, run *report.Report) (next candidate, found bool) {
	before, _ := s.session.Patch(c.Settings)
	var obstacle error
	for i, finding := range run.Findings {
		next, err := s.withFix(c, finding)
		var after map[string]any
		if err == nil {
			after, err = s.session.Patch(next.Settings)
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
	obstacle = cmp.Or(obstacle, errors.New("no rollout setting fixes that"))
	s.conclude(report.Fail, "%d requests are still dropped, the most by %s, and %v.", run.Requests.Dropped, run.Findings[0].Cause, obstacle)
	return c, false
}

// trim finds the shortest clean preStop sleep and adds the margin. It starts just above the longest that a request needed a pod.
func (s *Search) trim(ctx context.Context, c candidate) (trimmed candidate, goOn bool) {
	server := s.plan.Pod.Server()
	clean, tuned := c.Sleeps[server.Name]
	if !tuned || s.outlast == 0 {
		return c, true
	}
	shortest := clean
	for sleep := max(int(s.outlast), int(server.Sleep().Seconds())) + 1; sleep < clean; sleep = max(sleep, int(s.outlast)) + 1 {
		// Leave enough trials to confirm the result.
		if len(s.result.Trials)+1+s.Confirm > s.MaxTrials {
			break
		}
		run := s.trial(ctx, "trim", c.withSleepsMoved(sleep-clean))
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

// compare measures each combination of --try once, and returns the first that is clean.
func (s *Search) compare(ctx context.Context) (best candidate) {
	var clean []candidate
	for _, c := range s.tries {
		run := s.trial(ctx, "try", c)
		if run == nil {
			return best
		}
		if run.Verdict == report.Pass {
			clean = append(clean, c)
		}
	}
	if len(clean) == 0 {
		s.conclude(report.Fail, "Each of the %d settings tried dropped requests.", len(s.tries))
		return best
	}
	s.conclude(report.Pass, "%d of the %d settings tried dropped nothing, the first with %s. One clean rollout may be luck: "+
		"confirm it with 'run --repeat'.", len(clean), len(s.tries), clean[0].describe())
	return clean[0]
}

func (s *Search) allows(setting string) error {
	if len(s.Settings) == 0 || slices.Contains(s.Settings, setting) {
		return nil
	}
	return fmt.Errorf("its fix changes %s, which --settings leaves out", setting)
}
