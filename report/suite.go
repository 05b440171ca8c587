package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/reach"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Suite is the results of several scenarios. Its JSON form is what 'rollprobe suite -o json' prints.
type Suite struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	Cases   []Case  `json:"scenarios"`
	// Lone, if set, is the suite's only run. Text and JSON then show that run's report instead of the suite.
	Lone *Report `json:"-"`
}

// Case is one scenario's rollouts, and whether they did as expected.
type Case struct {
	Name    string  `json:"name"`
	Source  string  `json:"source,omitempty"`
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Regression is set when the case was compared with a baseline.
	Regression *Regression `json:"regression,omitempty"`
	Runs       []*Report   `json:"runs"`

	// unexpected is the run that did not show the cause or stall expected of it, if that decided the verdict.
	unexpected *Report
}

// Expectation is what a case must show. Its zero value expects every run to pass.
type Expectation struct {
	// Cause is that of the largest finding, and Stall the reason for the rollout's failure.
	Cause, Stall string
	// Baseline holds earlier runs, which these must not be worse than.
	Baseline []*Report
}

// worstFirst ranks known failures as worse than an inconclusive run.
var worstFirst = []Verdict{RolloutFailed, Fail, Inconclusive, Pass}

func compareVerdicts(a, b Verdict) int {
	return cmp.Compare(slices.Index(worstFirst, a), slices.Index(worstFirst, b))
}

func compareCases(a, b Case) int { return compareVerdicts(a.Verdict, b.Verdict) }

func worse(a, b Verdict) bool { return compareVerdicts(a, b) < 0 }

// NewSuite gives cases the worst of their verdicts.
func NewSuite(cases ...Case) *Suite {
	suite := &Suite{Version: 1, Verdict: Inconclusive, Cases: cases}
	if len(cases) > 0 {
		suite.Verdict = slices.MinFunc(cases, compareCases).Verdict
	}
	return suite
}

// Alone returns a suite of this one run, for the formats that only a suite has.
func (r *Report) Alone() *Suite {
	name := r.Load.URL
	if r.Workload != nil {
		name = r.Workload.String()
	}
	suite := NewSuite(NewCase(cmp.Or(r.Name, name), []*Report{r}, Expectation{}, nil))
	suite.Lone = r
	return suite
}

// NewCase judges a scenario's runs. stopped is why not all of them could be made, or nil.
func NewCase(name string, runs []*Report, expect Expectation, stopped error) Case {
	c := Case{Name: name, Verdict: Pass, Runs: append([]*Report{}, runs...)}
	failed, which := 0, "first"
	for i, run := range runs {
		verdict, summary := expect.judge(run)
		if i == 0 || worse(verdict, c.Verdict) {
			c.Verdict, c.Summary = verdict, summary
			if failed > 0 {
				which = "worst"
			}
			if verdict != Pass && (expect.Cause != "" || expect.Stall != "") {
				c.unexpected = run
			}
		}
		if verdict != Pass {
			failed++
		}
	}
	switch {
	case len(runs) == 0 && stopped == nil:
		c.Verdict, c.Summary = Inconclusive, "No run was made."
	case len(runs) > 1 && failed > 0:
		c.Summary = fmt.Sprintf("%d of %d runs did not pass. The %s: %s", failed, len(runs), which, c.Summary)
	case len(runs) > 1:
		c.Summary = fmt.Sprintf("All %d runs passed. The first: %s", len(runs), c.Summary)
	}
	if stopped != nil && !worse(c.Verdict, Pass) {
		c.Verdict, c.Summary = Inconclusive, "It could not be run to its end: "+stopped.Error()+"."
	}
	if c.Verdict == Pass && len(expect.Baseline) > 0 {
		c.Regression = regressionOf(expect.Baseline, runs)
		c.Verdict, c.Summary = c.Regression.Verdict, c.Regression.Summary
		if worst := c.worstRun(); c.Verdict != Pass {
			c.Summary += worst.mainCause()
		}
	}
	// The summary may come from another run or from the baseline, and so may lack this caveat.
	assumed := slices.ContainsFunc(runs, func(run *Report) bool { return run.Verdict == Pass && run.reachIs(reach.Assumed) })
	if c.Verdict == Pass && assumed && !strings.Contains(c.Summary, reachAssumed) {
		c.Summary += " " + reachAssumed
	}
	return c
}

func (e Expectation) judge(run *Report) (Verdict, string) {
	switch {
	case run.Verdict == Inconclusive:
	case e.Stall != "" && (run.Verdict != RolloutFailed || run.Reason != e.Stall):
		return Fail, fmt.Sprintf("A stall for %s was expected. %s", e.Stall, run.Summary)
	case e.Stall == "" && run.Verdict == RolloutFailed:
	case e.Cause != "" && (len(run.Findings) == 0 || run.Findings[0].Cause != e.Cause):
		return Fail, fmt.Sprintf("%s was expected as the largest cause. %s%s", e.Cause, run.Summary, run.mainCause())
	case e.Cause != "" || e.Stall != "":
		return Pass, fmt.Sprintf("As expected, %s: %s", cmp.Or(e.Cause, e.Stall), run.Summary)
	}
	if run.Verdict == Fail {
		return Fail, run.Summary + run.mainCause()
	}
	return run.Verdict, run.Summary
}

func (r *Report) mainCause() string {
	if len(r.explained()) == 0 {
		return ""
	}
	return fmt.Sprintf(" Largest cause: %s.", r.headline(r.Findings[0]))
}

// worstRun returns the run that best shows what is wrong, or nil if there are no runs.
func (c *Case) worstRun() *Report {
	if c.unexpected != nil || len(c.Runs) == 0 {
		return c.unexpected
	}
	return slices.MinFunc(c.Runs, func(a, b *Report) int {
		return cmp.Or(compareVerdicts(a.Verdict, b.Verdict), cmp.Compare(b.Requests.Dropped, a.Requests.Dropped))
	})
}

func (s *Suite) summary() string {
	passed := 0
	for _, c := range s.Cases {
		if c.Verdict == Pass {
			passed++
		}
	}
	return fmt.Sprintf("%d of %s passed.", passed, words.Count(len(s.Cases), "scenario"))
}

func (c *Case) dropsPerRun() string {
	drops := mapEach(c.Runs, func(run *Report) string { return words.Number(run.Requests.Dropped) })
	return cmp.Or(words.List(drops, 5), "-")
}

// WriteJSON writes the suite as one JSON object, with the report of every run.
func (s *Suite) WriteJSON(w io.Writer) error {
	if s.Lone != nil {
		return s.Lone.WriteJSON(w)
	}
	return words.WriteJSON(w, s)
}

// WriteText writes the verdicts, and then the worst run of each case that did not pass.
func (s *Suite) WriteText(w io.Writer, color bool) error {
	if s.Lone != nil {
		return s.Lone.WriteText(w, color)
	}
	p := &page.Page{Color: color}
	p.Paragraph(s.Verdict.style(), s.Verdict.label()+"  ", s.summary())
	for _, c := range s.Cases {
		p.Blank()
		p.Paragraph(c.Verdict.style(), fmt.Sprintf("%-14s  ", c.Verdict.label()), c.Name+" (drops: "+c.dropsPerRun()+")")
		p.Paragraph(page.Normal, fmt.Sprintf("%16s", ""), c.Summary)
	}
	for _, c := range s.Cases {
		if worst := c.worstRun(); worst != nil && (c.Verdict != Pass || len(s.Cases) == 1) {
			p.Heading("=== " + c.Name)
			p.Blank()
			worst.writePage(p)
		}
	}
	return p.Flush(w)
}

const (
	significance = 0.05
	// A difference must be this large as well as significant, as identical rollouts vary a good deal.
	leastFactor = 1.5
)

// Regression compares the drops of some rollouts with those of earlier ones. Drops come in bursts,
// so each rollout is one observation, however many requests it had.
type Regression struct {
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Before and After are each rollout's drops divided by its rate: seconds of full outage.
	Before []float64 `json:"beforeSeconds"`
	After  []float64 `json:"afterSeconds"`
	// P is the chance of a ranking this bad, or worse, if nothing had changed.
	P float64 `json:"p"`
	// TooFewRuns is set when no outcome of this many rollouts could have been significant.
	TooFewRuns bool `json:"tooFewRuns"`
}

// lostSeconds divides a run's drops by its rate. Unlike a share of requests, that does not depend on the run's length.
func lostSeconds(run *Report) float64 {
	return math.Round(1e6*float64(run.Requests.Dropped)/max(run.Load.Rate, 1e-3)) / 1e6
}

func regressionOf(before, after []*Report) *Regression {
	r := &Regression{Verdict: Pass, Before: mapEach(before, lostSeconds), After: mapEach(after, lostSeconds)}
	r.P = stats.RankTest(r.Before, r.After)
	r.TooFewRuns = stats.SmallestP(len(before), len(after)) > significance
	was, is := stats.Mean(r.Before), stats.Mean(r.After)
	rate := after[0].Load.Rate
	figures := fmt.Sprintf("%s drops a rollout in %s, against %s in %s",
		average(is*rate), words.Count(len(after), "run"), average(was*rate), words.Count(len(before), "baseline run"))
	more := "use a higher --repeat, for the baseline too."
	if r.TooFewRuns {
		more = "use --repeat 3 or more, for the baseline too."
	}

	switch {
	case is == 0:
		r.Summary = "No regression: " + figures + "."
	case was == 0 && slices.Min(r.After) > 0:
		// No statistics are needed: the baseline always met a budget of no drops, and this never did.
		r.Verdict, r.Summary = Fail, "Regression: "+figures+"."
	case r.P <= significance && is > leastFactor*was:
		r.Verdict, r.Summary = Fail, fmt.Sprintf("Regression: %s (p = %.2g).", figures, r.P)
	// A workload that drops only now and then can have a clean baseline by chance.
	case was == 0, r.TooFewRuns && is > leastFactor*slices.Max(r.Before):
		r.Verdict, r.Summary = Inconclusive, "It looks worse, with "+figures+", but these are too few runs to tell: "+more
	case r.TooFewRuns, is > leastFactor*was:
		r.Summary = "No clear regression: " + figures + ". These are too few runs to tell: " + more
	default:
		r.Summary = fmt.Sprintf("No regression: %s (p = %.2g).", figures, r.P)
	}
	return r
}

func average(drops float64) string {
	if drops < 10 {
		return fmt.Sprintf("%.2g", drops)
	}
	return words.Number(int(math.Round(drops)))
}
