package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/reach"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

const reachAssumed = "That the load reached its pods is assumed, not shown."

// judge sets the verdict. The first case that applies wins, so a run that could not be measured never passes.
func (r *Report) judge(run *timeline.Run) {
	r.OverBudget = r.brokenLimits(run)
	drops := r.describeDrops()
	switch {
	case run.Cut:
		r.conclude(Inconclusive, "recording-cut", "The recording is cut after %s. Until then, %s.", words.Duration(run.Length), drops)
	case messageProblem(run) != "":
		r.conclude(Inconclusive, recording.DeadBaseline, "%s", messageProblem(run))
	case run.End.Abort == recording.DeadBaseline && run.Trigger < timeline.Never:
		r.conclude(Inconclusive, run.End.Abort, "Most requests failed before the rollout too: %s. %s", drops, baselineHint(run))
	case run.End.Abort == recording.DeadBaseline:
		r.conclude(Inconclusive, run.End.Abort, "Most of the baseline failed, so nothing was triggered: %s. %s", drops, baselineHint(run))
	case run.End.Abort == recording.Interrupted:
		r.conclude(Inconclusive, run.End.Abort, "The run was interrupted. Until then, %s.", drops)
	case run.End.Abort == recording.LoadMissedPods && r.Reach != nil:
		r.conclude(Inconclusive, run.End.Abort, "The load does not reach the pods of %s, so nothing was triggered. %s", r.Workload, r.Reach.Evidence)
	case run.End.Abort == recording.JoinedLate:
		r.conclude(Inconclusive, run.End.Abort, "The rollout had begun before the load. In the rest of it, %s.", drops)
	case run.End.Abort != "" && run.End.Abort != recording.RateNotHeld:
		r.conclude(Inconclusive, run.End.Abort, "The run could not be measured: %s. Until then, %s.",
			cmp.Or(run.End.Message, run.End.Abort), drops)
	case run.End.Stall != "":
		r.conclude(RolloutFailed, run.End.Stall, "The rollout %s (%s), and %s.", cmp.Or(r.Rollout, &Rollout{State: "stalled"}).State, run.End.Stall, drops)
	case r.rateProblem(run) != "":
		r.conclude(Inconclusive, recording.RateNotHeld, "The prober could not hold %g requests/s: %s", run.Load.Rate, r.rateProblem(run))
	case r.OfRollout() && r.Rollout.ReplacedPods == 0:
		r.conclude(Inconclusive, recording.NoRollout,
			"No pod was replaced, so there was no rollout to measure: check that the trigger changes the pod template.")
	case r.reachIs(reach.Refuted):
		r.conclude(Inconclusive, recording.LoadMissedPods, "Good answers did not all come from the pods of %s, so the drops cannot be counted. %s",
			r.Workload, r.Reach.Evidence)
	case len(r.OverBudget) > 0:
		r.conclude(Fail, "over-budget", "%s%s.%s", capitalize(drops), r.describeScope(), r.qualifyFailure(run))
	case r.reachIs(reach.Assumed) && run.Budget.RequireReach:
		r.conclude(Inconclusive, "reach-not-shown", "%s%s, but nothing shows that the load reached its pods, as --require-reach asks. %s",
			capitalize(drops), r.describeScope(), r.Reach.Evidence)
	case r.reachIs(reach.Assumed):
		r.conclude(Pass, "", "%s%s. %s", capitalize(drops), r.describeScope(), reachAssumed)
	default:
		r.conclude(Pass, "", "%s%s.", capitalize(drops), r.describeScope())
	}
}

func (r *Report) conclude(verdict Verdict, reason, format string, args ...any) {
	r.Verdict, r.Reason, r.Summary = verdict, reason, fmt.Sprintf(format, args...)
}

func (r *Report) reachIs(state string) bool { return r.Reach != nil && r.Reach.State == state }

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func (r *Report) describeDrops() string {
	sent := words.Count(r.Requests.Sent, "request")
	if r.Requests.Dropped == 0 {
		return "none of " + sent + " was dropped"
	}
	verb := "were"
	if r.Requests.Dropped == 1 {
		verb = "was"
	}
	return fmt.Sprintf("%s of %s %s dropped (%s)", words.Number(r.Requests.Dropped), sent, verb,
		words.Percent(r.Requests.Dropped, r.Requests.Sent))
}

// OfRollout is false for load that ran alone, or between rollouts.
func (r *Report) OfRollout() bool {
	return r.Rollout != nil && r.Workload != nil && r.Workload.Trigger != recording.BetweenRollouts
}

func (r *Report) describeScope() string {
	switch {
	case r.Rollout == nil:
		return fmt.Sprintf(" at %g a second", r.Load.Rate)
	case !r.OfRollout():
		return " between rollouts"
	}
	return " in a rollout of " + words.Count(r.Rollout.ReplacedPods, "pod")
}

// qualifyFailure returns a sentence for a run that failed although its rollout dropped nothing, or "".
func (r *Report) qualifyFailure(run *timeline.Run) string {
	if !r.OfRollout() {
		return ""
	}
	if r.Requests.Dropped == 0 {
		return " But " + r.OverBudget[0] + "."
	}
	for _, finding := range r.Findings {
		// A headless Service has no NAT entries, so its stale routes lead to the pods that this rollout stopped.
		if finding.Cause != "background" && (finding.Cause != "stale-route" || run.Workload.Headless) {
			return ""
		}
	}
	return " None is tied to this rollout's pods."
}

// rateProblem says why the prober could not hold its rate and what to do about it, or returns "".
func (r *Report) rateProblem(run *timeline.Run) string {
	const lower = "Lower --rate, or give the prober more CPU."
	if reasons := stats.ByCount(run.Unsent); len(reasons) > 0 && !r.failsEitherWay(run) {
		hint := map[string]string{
			"out-of-ports":       "Lower --rate, or use --connections reuse.",
			"out-of-descriptors": "Raise the limit on open files (ulimit -n), or lower --rate.",
			"too-many-in-flight": "Lower --rate or --response-timeout.",
		}[reasons[0]]
		return fmt.Sprintf("%s went unsent (%s). %s", words.Count(r.Requests.Unsent, "request"), reasons[0], cmp.Or(hint, lower))
	}
	switch {
	case run.Total.Sent == 0:
		return "no request was sent."
	case recording.TooManyLate(run.Late, run.Total.Sent), run.MaxLag > time.Second, run.End.Abort == recording.RateNotHeld:
		return fmt.Sprintf("%s of the requests left over %s late, the worst by %s. %s", words.Percent(run.Late, run.Total.Sent),
			words.Duration(recording.LateAfter), words.Duration(run.MaxLag), lower)
	}
	return ""
}

// failsEitherWay reports whether the rollout is over budget even without the few time-outs that the prober itself may have caused.
func (r *Report) failsEitherWay(run *timeline.Run) bool {
	return r.OfRollout() && len(r.OverBudget) > 0 && run.Doubtful == r.Requests.Unsent &&
		run.Doubtful < r.Requests.Dropped && run.Doubtful <= r.Requests.Sent/100
}

func (r *Report) brokenLimits(run *timeline.Run) []string {
	var broken []string
	add := func(over bool, format string, args ...any) {
		if over {
			broken = append(broken, fmt.Sprintf(format, args...))
		}
	}
	b, dropped := run.Budget, r.Requests.Dropped
	if !b.LimitsDrops() {
		b.MaxDropped = new(0)
	}
	if limit := b.MaxDropped; limit != nil {
		add(dropped > *limit, "%s", overCount(dropped, *limit))
	}
	if limit := b.MaxDroppedRatio; limit != nil {
		add(float64(dropped) > *limit*float64(r.Requests.Sent), "%s dropped, against a budget of %.4g%%",
			words.Percent(dropped, r.Requests.Sent), 100**limit)
	}
	// If the budget has only limits by phase, a phase without a limit may drop nothing.
	onlyByPhase := b.MaxDropped == nil && b.MaxDroppedRatio == nil && b.MaxOutage == 0
	for _, phase := range r.Phases {
		limit, limited := b.MaxDroppedIn[phase.Name]
		add((limited || onlyByPhase) && phase.Dropped > limit, "%s in %s, against a budget of %d",
			words.Count(phase.Dropped, "drop"), phase.Name, limit)
	}
	// At a high rate, one drop rounds to an outage of 0 ms, and must still break a budget under 1 ms.
	noneAllowed := b.MaxOutage < time.Millisecond
	add(b.MaxOutage > 0 && (r.LongestOutage > b.MaxOutage.Seconds() || noneAllowed && dropped > 0), "an outage of %s, against a budget of %s",
		words.Seconds(r.LongestOutage), words.Duration(b.MaxOutage.Round(time.Microsecond)))
	if r.Rollout == nil {
		return broken
	}
	before, during := run.ByPhase[0].Latency.Quantile(0.99), run.Rolling.Latency.Quantile(0.99)
	add(b.MaxP99Ratio > 0 && before > 0 && float64(during) > b.MaxP99Ratio*float64(before),
		"p99 latency rose from %s to %s, against a budget of %g times", words.Duration(before), words.Duration(during), b.MaxP99Ratio)
	add(b.MaxRolloutTime > 0 && r.Rollout.Seconds > b.MaxRolloutTime.Seconds(), "the rollout took %s, against a budget of %s",
		words.Seconds(r.Rollout.Seconds), words.Duration(b.MaxRolloutTime))
	return broken
}

func overCount(dropped, limit int) string {
	return fmt.Sprintf("%s, against a budget of %d", words.Count(dropped, "drop"), limit)
}
