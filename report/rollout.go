package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/reach"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// String gives KIND/NAME.
func (w *Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

func (r *Report) addRollout(run *timeline.Run, drops []cause.Drop) {
	w := run.Workload
	r.Workload = &Workload{Context: w.Context, Namespace: w.Namespace, Kind: w.Kind, Name: w.Name, Trigger: w.Trigger}
	r.Rollout = rolloutOf(run)
	r.Reach = &Reach{Limits: reach.Limits(run)}
	r.Reach.State, r.Reach.Evidence = reach.Judge(run)
	r.Notes = append(r.Notes, r.Reach.Limits...)
	r.addPods(run, drops)
	for _, gap := range run.Blind {
		r.Blind = append(r.Blind, intervalOf(gap))
	}
	if len(run.Pods) > 0 {
		r.Risks = risksOf(w, run.After, run.Pods[len(run.Pods)-1].Spec)
	}

	notePods := func(note string, applies func(*timeline.Pod) bool) {
		if pods := slices.DeleteFunc(slices.Clone(run.Pods), func(p *timeline.Pod) bool { return !applies(p) }); len(pods) > 0 {
			r.Notes = append(r.Notes, note+words.List(namesOf(pods), 2)+".")
		}
	}
	notePods("Killed at the end of the grace period: ", func(p *timeline.Pod) bool { return p.Killed })
	notePods("The preStop hook failed in ", func(p *timeline.Pod) bool { return p.HookFailed })
	if slices.ContainsFunc(run.Pods, (*timeline.Pod).Tried) && !slices.ContainsFunc(run.Pods, func(p *timeline.Pod) bool { return p.Checked }) {
		r.Notes = append(r.Notes, "Direct connections to the pods were blocked, perhaps by a network policy, so causes rest on the watch alone.")
	}
}

func rolloutOf(run *timeline.Run) *Rollout {
	rollout := &Rollout{State: "complete", Reason: run.End.Stall, ReplacedPods: run.Replaced(), Changes: changesOf(run)}
	switch {
	case run.End.Stall != "" && run.End.Failed:
		rollout.State, rollout.Message = "failed", run.End.Message
	case run.End.Stall != "":
		rollout.State, rollout.Message = "stalled", run.End.Message
	case run.Trigger == timeline.Never || len(run.Revisions) < 2 && len(run.Phases) < 3:
		rollout.State = "not-started"
	case run.Settled() == timeline.Never && (run.Cut || run.End.Abort != ""):
		rollout.State = "unfinished"
	}
	since := timeline.Span{From: min(run.Trigger, run.Length), To: run.Length}
	rollout.Seconds = seconds(min(run.Settled(), run.Phases[len(run.Phases)-1].To) - since.From)
	rollout.Seconds, rollout.FewestReady = max(0, rollout.Seconds), run.FewestReady(since)
	rollout.EmptySeconds = seconds(run.EmptySince(since.From))

	for i, revision := range run.Revisions {
		if i > 0 {
			rollout.Revisions = append(rollout.Revisions, Revision{revision.Name, revision.Images, seconds(revision.Began), revision.Superseded})
		}
	}
	for _, step := range run.CanarySteps {
		rollout.Steps = append(rollout.Steps, Step{step.Name, intervalOf(step.Span), run.DropsBefore(step.To) - run.DropsBefore(step.From)})
	}
	return rollout
}

func (r *Report) addPods(run *timeline.Run, drops []cause.Drop) {
	named, suspected := map[*timeline.Pod]int{}, map[*timeline.Pod]int{}
	for i := range drops {
		if d := &drops[i]; d.Confidence == cause.Ambiguous {
			suspected[d.Pods[0]]++
		} else if len(d.Pods) > 0 {
			named[d.Pods[0]]++
		}
	}
	at := secondsIf
	for _, p := range run.Pods {
		if !p.Old && !p.New {
			continue
		}
		stopping := p.Deleted.Happened()
		row := Pod{
			Name: p.Name, UID: p.UID, Revision: p.Revision, Node: p.Node, New: p.New, Dropped: named[p], Suspected: suspected[p], Retried: run.RetriedAt[p],
			Created: at(p.Created, p.New), Ready: at(p.FirstRouted.To, p.New), Accepting: at(p.Accepting.To, p.New),
			Deleted: at(p.Deleted.To, true), Unrouted: at(p.Unrouted(), stopping), Signalled: at(p.SignalAt, p.SignalKnown()),
			StoppedAccepting: at(p.Stopped.To, p.Checked), Exited: at(p.Exited.To, true), Gone: at(p.Gone, true),
		}
		if exit, known := p.Exits[p.Server().Name]; known {
			row.ExitCode = &exit.Code
		}
		r.Pods = append(r.Pods, row)
	}
}

// Long lists are cut to these lengths. Totals stay exact.
const (
	maxDrops  = 10_000
	maxBursts = 1_000
	// burstGap is how long a pause between drops ends a burst.
	burstGap = 2 * time.Second
	// unknownPhase is the pod phase of a drop that has no pod.
	unknownPhase = "unknown"
)

func (r *Report) addDrops(run *timeline.Run, drops []cause.Drop) {
	r.PodPhases, r.Drops = map[string]int{}, []Drop{}
	for i := range drops {
		d := &drops[i]
		r.PodPhases[cmp.Or(d.PodPhase, unknownPhase)]++
		if len(r.Drops) == maxDrops {
			r.DropsOmitted++
			continue
		}
		r.Drops = append(r.Drops, dropOf(run, d))
	}
	r.addBursts(drops)
}

func dropOf(run *timeline.Run, d *cause.Drop) Drop {
	return Drop{
		Seq: d.Seq, Time: run.Started.Add(d.Due), Error: d.Error, Detail: d.Detail,
		Phase: run.Phases[run.PhaseAt(d.Due)].Name, Lane: d.Lane.String(), Node: run.Senders[d.Source].Node,
		Attribution: attribute(d, timeline.At(d.Failed)), Alternatives: d.Alternatives,
	}
}

// attribute describes d, or drops like it that failed during a span.
func attribute(d *cause.Drop, failed timeline.Span) Attribution {
	a := Attribution{PodPhase: d.PodPhase, Confidence: d.Confidence, Cause: d.Cause}
	if d.Confidence == cause.Ambiguous {
		a.Candidates = namesOf(d.Pods)
	} else if len(d.Pods) > 0 {
		a.Pod = d.Pods[0].Name
	}
	if d.Event != "" {
		a.Event = fmt.Sprintf("%s %s %s", relative(failed, d.EventAt), d.Pods[0].Name, d.Event)
	}
	return a
}

// relative gives "from 12 ms to 940 ms after", or the like.
func relative(span timeline.Span, to time.Duration) string {
	side := func(t time.Duration) (string, string) {
		if t < to {
			return words.Duration(to - t), "before"
		}
		return words.Duration(t - to), "after"
	}
	first, firstSide := side(span.From)
	last, lastSide := side(span.To)
	switch {
	case firstSide != lastSide:
		return fmt.Sprintf("from %s %s to %s %s", first, firstSide, last, lastSide)
	case first != last:
		return fmt.Sprintf("from %s to %s %s", first, last, lastSide)
	}
	return last + " " + lastSide
}

type burst struct {
	count  int
	failed timeline.Span
	// least is the drop with the lowest confidence.
	least *cause.Drop
}

func (r *Report) addBursts(drops []cause.Drop) {
	type key struct {
		pod            *timeline.Pod
		failure, cause string
		eventAt        time.Duration
	}
	confidences := []string{cause.None, cause.Ambiguous, cause.Likely, cause.Exact}
	var bursts []*burst
	open := map[key]*burst{}
	for i := range drops {
		d := &drops[i]
		k := key{failure: d.Error, cause: d.Cause, eventAt: d.EventAt}
		if len(d.Pods) > 0 {
			k.pod = d.Pods[0]
		}
		b := open[k]
		if b == nil || d.Failed > b.failed.To+burstGap {
			b = &burst{failed: timeline.Span{From: d.Failed}, least: d}
			bursts, open[k] = append(bursts, b), b
		}
		b.count++
		b.failed = timeline.Span{From: min(b.failed.From, d.Failed), To: max(b.failed.To, d.Failed)}
		if slices.Index(confidences, d.Confidence) < slices.Index(confidences, b.least.Confidence) {
			b.least = d
		}
	}

	r.Bursts = []Burst{}
	for _, b := range largest(bursts, maxBursts, func(b *burst) int { return b.count }) {
		r.Bursts = append(r.Bursts, Burst{b.count, b.least.Error, intervalOf(b.failed), attribute(b.least, b.failed)})
	}
	r.BurstsOmitted = len(bursts) - len(r.Bursts)
}

// largest keeps the limit largest items, in their order.
func largest[T any](items []T, limit int, size func(T) int) (kept []T) {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(size(items[b]), size(items[a])) })
	for _, i := range slices.Sorted(slices.Values(order[:min(limit, len(order))])) {
		kept = append(kept, items[i])
	}
	return kept
}
