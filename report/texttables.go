package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// The terminal shows this many rows of a long list. JSON has more.
const (
	shownBursts = 10
	shownPods   = 12
)

func shortError(failure string) string { return strings.TrimPrefix(failure, "http-") }

func describeErrors(errors map[string]int) string {
	describe := func(failure string) string { return words.Number(errors[failure]) + " × " + shortError(failure) }
	return words.List(mapEach(stats.ByCount(errors), describe), 6)
}

func (g Group) row(name, length string) []string {
	latency := func(ms float64) string {
		if g.Sent == g.Dropped {
			return "-"
		}
		return words.Seconds(ms / 1e3)
	}
	return []string{name, length, words.Number(g.Sent), words.Number(g.Dropped),
		latency(g.Latency.P50), latency(g.Latency.P90), latency(g.Latency.P99), describeErrors(g.Errors)}
}

// groupRows has a row for each phase, and for each lane, revision and node where there is more than one.
func (r *Report) groupRows() [][]string {
	rows := [][]string{{"Phase", "Length", "Sent", "Dropped", "p50", "p90", "p99", "Errors"}}
	for _, phase := range r.Phases {
		name := phase.Name
		if r.Rollout == nil {
			name = "load"
		}
		rows = append(rows, phase.row(name, words.Seconds(phase.To-phase.From)))
	}
	for _, split := range []struct {
		format string
		groups []Group
	}{{"%s lane", r.Lanes}, {"%s revision", r.Revisions}, {"from %s", r.Nodes}} {
		for _, group := range split.groups {
			if len(split.groups) > 1 {
				rows = append(rows, group.row(fmt.Sprintf(split.format, page.Name(group.Name, 18)), ""))
			}
		}
	}
	return rows
}

func (r *Report) writeGroups(p *page.Page) {
	rows := r.groupRows()
	if split := 1 + len(r.Phases); len(rows) > split {
		rows = slices.Insert(rows, split, make([]string, len(rows[0])))
	}
	p.Table("lrrrrrrl", rows)
	for i, example := range r.errorExamples() {
		if i == 0 {
			p.Blank()
		}
		p.Paragraph(page.Faint, page.Fit(example[0], 20)+": ", example[1])
	}
}

// errorExamples pairs each error with its first message. They are shown only when there are no findings to show.
func (r *Report) errorExamples() (rows [][]string) {
	if len(r.explained()) > 0 {
		return nil
	}
	said := map[string]bool{}
	for _, drop := range r.Drops {
		if drop.Detail != "" && !said[drop.Error] {
			rows, said[drop.Error] = append(rows, []string{drop.Error, drop.Detail}), true
		}
	}
	return rows
}

func (r *Report) writePodPhases(p *page.Page) {
	if r.Rollout == nil || r.Requests.Dropped == r.PodPhases[unknownPhase] {
		return
	}
	names, counts := []string{"Pod phase"}, []string{"dropped"}
	for _, phase := range append(slices.Clone(timeline.PodPhases), unknownPhase) {
		names, counts = append(names, phase), append(counts, words.Number(r.PodPhases[phase]))
	}
	p.Table("lrrrrrrr", [][]string{names, counts})
}

// text gives "31 × 502 from 12 ms to 940 ms after web-x was deleted (likely)".
func (b Burst) text() string {
	when := fmt.Sprintf("from %.1f s to %.1f s", b.From, b.To)
	if b.To-b.From < 0.05 {
		when = fmt.Sprintf("at %.1f s", b.From)
	}
	if b.Event == "" && b.Pod != "" {
		when += " in " + b.Pod
	}
	basis := b.Confidence
	if b.Confidence == cause.None {
		basis = b.Cause
	} else if len(b.Candidates) > 1 {
		basis = "or " + words.List(b.Candidates[1:], 1)
	}
	return fmt.Sprintf("%s × %s %s (%s)", words.Number(b.Dropped), shortError(b.Error), cmp.Or(b.Event, when), basis)
}

func (r *Report) largestBursts() []Burst {
	return largest(r.Bursts, shownBursts, func(b Burst) int { return b.Dropped })
}

func (r *Report) writeBursts(p *page.Page) {
	if len(r.explained()) == 0 {
		return
	}
	p.Heading("Bursts")
	rest := r.Requests.Dropped
	for _, burst := range r.largestBursts() {
		p.Paragraph(page.Faint, fmt.Sprintf("%6.1f s  ", burst.From), burst.text())
		rest -= burst.Dropped
	}
	if rest > 0 {
		p.Line(page.Faint, fmt.Sprintf("          and %s in smaller bursts", words.Count(rest, "drop")))
	}
}

var revisionColumns = []string{"Revision", "Began", "Outcome", "Images"}

func (r *Report) revisionRows() (rows [][]string) {
	for i, revision := range r.Rollout.Revisions {
		outcome := "complete"
		if revision.Superseded {
			outcome = "superseded"
		} else if i == len(r.Rollout.Revisions)-1 {
			outcome = r.Rollout.State
		}
		rows = append(rows, []string{cmp.Or(revision.Name, "-"), fmt.Sprintf("%.1f s", revision.Began), outcome, strings.Join(revision.Images, ", ")})
	}
	return rows
}

func (r *Report) writeRevisions(p *page.Page) {
	if r.Rollout == nil {
		return
	}
	if rows := r.revisionRows(); len(rows) > 1 {
		for _, row := range rows {
			row[0] = page.Name(row[0], 30)
		}
		p.Table("lrll", append([][]string{revisionColumns}, rows...))
	}
	if len(r.Rollout.Steps) > 0 {
		rows := [][]string{{"Canary step", "Began", "Length", "Dropped"}}
		for _, step := range r.Rollout.Steps {
			rows = append(rows, []string{page.Fit(step.Name, 50), fmt.Sprintf("%.1f s", step.From), words.Seconds(step.To - step.From), words.Number(step.Dropped)})
		}
		p.Table("lrrr", rows)
	}
}

// oldPodRows has a row for each stopped pod, with times that count from its deletion.
func (r *Report) oldPodRows() (rows [][]string, omitted int) {
	stopped := slices.DeleteFunc(slices.Clone(r.Pods), func(pod Pod) bool { return pod.Deleted == nil })
	slices.SortStableFunc(stopped, func(a, b Pod) int { return cmp.Compare(*a.Deleted, *b.Deleted) })
	rows = [][]string{{"Old pod", "Deleted", "Unrouted", "Signalled", "Closed", "Exited", "Code", "Drops"}}
	for _, pod := range largest(stopped, shownPods, func(pod Pod) int { return pod.Dropped + pod.Suspected }) {
		after := func(t *float64) string {
			switch {
			case t == nil:
				return "-"
			case *t < *pod.Deleted:
				return words.Seconds(*t - *pod.Deleted)
			}
			return "+" + words.Seconds(*t-*pod.Deleted)
		}
		code, drops := "-", words.Number(pod.Dropped)
		if pod.ExitCode != nil {
			code = strconv.Itoa(*pod.ExitCode)
		}
		if pod.Suspected > 0 {
			drops += "+" + words.Number(pod.Suspected) + "?"
		}
		rows = append(rows, []string{page.Name(pod.Name, 28), fmt.Sprintf("%.1f s", *pod.Deleted), after(pod.Unrouted),
			after(pod.Signalled), after(pod.StoppedAccepting), after(pod.Exited), code, drops})
	}
	return rows, len(stopped) - (len(rows) - 1)
}

func (r *Report) writeOldPods(p *page.Page) {
	rows, omitted := r.oldPodRows()
	if len(rows) == 1 {
		return
	}
	p.Table("lrrrrrrr", rows)
	if omitted > 0 {
		p.Line(page.Faint, "and "+words.Count(omitted, "more pod")+", with no more drops than these")
	}
}
