package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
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
	outcome := strings.ToUpper(drops[:1]) + drops[1:] + r.describeScope()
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
		r.conclude(Fail, "over-budget", "%s.%s", outcome, r.qualifyFailure(run))
	case r.reachIs(reach.Assumed) && run.Budget.RequireReach:
		r.conclude(Inconclusive, "reach-not-shown", "%s, but nothing shows that the load reached its pods, as --require-reach asks. %s",
			outcome, r.Reach.Evidence)
	case r.reachIs(reach.Assumed):
		r.conclude(Pass, "", "%s. %s", outcome, reachAssumed)
	default:
		r.conclude(Pass, "", "%s.", outcome)
	}
}

func (r *Report) conclude(verdict Verdict, reason, format string, args ...any) {
	r.Verdict, r.Reason, r.Summary = verdict, reason, fmt.Sprintf(format, args...)
}

func (r *Report) reachIs(state string) bool { return r.Reach != nil && r.Reach.State == state }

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

// baselineHint says what to check when most of the baseline failed, going by the commonest error.
func baselineHint(run *timeline.Run) string {
	commonest, protocol := append(stats.ByCount(run.Total.Errors), "")[0], run.Load.Protocol
	gRPC, webSocket := path.Protocol(protocol).IsGRPC(), path.Protocol(protocol).IsWebSocket()
	health := len(run.Load.Targets) > 0 && strings.HasSuffix(run.Load.Targets[0].URL, recording.HealthCheck)
	unanswered := commonest == recording.Timeout || commonest == recording.Unreachable
	wrongProtocol := slices.Contains([]string{recording.EOF, recording.Reset, recording.Malformed}, commonest)
	hadStatus := slices.ContainsFunc(run.Drops, func(d timeline.Drop) bool { return d.Error == commonest && d.Status != 0 })
	// Bytes of another protocol look like the start of an answer.
	wrongProtocol = wrongProtocol || commonest == recording.Truncated && !hadStatus
	switch {
	case commonest == "grpc-unimplemented" && health:
		return "The server has no gRPC health service: name a unary method that is safe to repeat, with " +
			"--path /package.Service/Method and --body, or count this answer as good with --expect-status unimplemented."
	case commonest == recording.GRPCNotServing:
		return `The health check did not answer SERVING: ask about one service with --body '{"service": "NAME"}', or name a method with --path.`
	case strings.HasPrefix(commonest, "grpc-"):
		return "The answer was " + commonest + ": check --path, --body and --header, or allow it with --expect-status " +
			strings.TrimPrefix(commonest, "grpc-") + "."
	case gRPC && strings.HasPrefix(commonest, "http-"):
		return "The answer was " + commonest + ", and not gRPC: check --protocol and --host, and that any proxy on the way passes gRPC on."
	case webSocket && strings.HasPrefix(commonest, "http-"):
		return "The answer was " + commonest + ", and no WebSocket: check --path and --header, or pass --protocol http."
	case webSocket && commonest == recording.Timeout && hadStatus:
		return "The WebSocket opened, and nothing answered: pass --body with a message that the server answers."
	case strings.HasPrefix(commonest, "ws-"):
		return "The server ended the WebSocket (" + commonest + "): check --header for credentials or a subprotocol, and --body."
	case strings.HasPrefix(commonest, "h2-"):
		return "The server ended the streams (" + commonest + "): check --header, --host and --path."
	case commonest == recording.TLS && (protocol == "h2" || protocol == "grpcs"):
		return "TLS failed: check --cacert, --cert and --host, and that the port offers HTTP/2 over TLS. Without TLS, --protocol is h2c or grpc."
	case wrongProtocol && path.Protocol(protocol).HasCloseFrame():
		return "The server did not answer in " + protocol + ": check --protocol, and whether the port has TLS (h2, grpcs, wss) or not (h2c, grpc, ws)."
	case wrongProtocol:
		return "The server did not answer in " + protocol + ": check --protocol, which may be grpc or h2c, and for php-fpm pass --script."
	case unanswered && run.Load.From == "local" && run.Load.Via != "":
		return "Nothing answered: if the Service does not route from here, use --from cluster."
	case unanswered:
		return "Nothing answered in time: check the address, network policies and --response-timeout."
	}
	return cmp.Or(map[string]string{
		recording.Refused:   "Connections were refused: check the port, and that the Service has ready pods.",
		recording.TLS:       "TLS failed: check --cacert, --cert and --host, and that the port speaks TLS.",
		recording.DNS:       "The host name did not resolve: check it.",
		recording.Assertion: "The answers lack the text of --expect-body: check it.",
	}[commonest], "The answer was "+commonest+": check --path, --host and --header, or allow it with --expect-status.")
}

// messageProblem says why a gRPC message could not be sent, or returns "".
func messageProblem(run *timeline.Run) string {
	switch {
	case run.Unsent[recording.NoReflection] > 0:
		return "The server's reflection service does not describe the method, so the JSON message could not be encoded: " +
			"check --path, or pass --body @FILE with serialized protobuf, as 'protoc --encode' writes it."
	case run.Unsent[recording.BadMessage] > 0:
		return "The JSON message does not fit the method's request type: check the names and types of the fields in --body."
	}
	return ""
}
