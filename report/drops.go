package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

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
		r.Drops = append(r.Drops, Drop{
			Seq: d.Seq, Time: run.Started.Add(d.Due), Error: d.Error, Detail: d.Detail,
			Phase: run.Phases[run.PhaseAt(d.Due)].Name, Lane: d.Lane.String(), Node: run.Senders[d.Source].Node,
			Attribution: attribute(d, timeline.At(d.Failed)), Alternatives: d.Alternatives,
		})
	}
	r.addBursts(drops)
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
