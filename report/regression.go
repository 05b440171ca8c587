package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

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
