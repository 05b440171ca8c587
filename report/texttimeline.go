package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

const (
	labelWidth      = 18
	timelineColumns = page.Width - labelWidth - 2
	shownLanes      = 8
)

var phaseGlyphs = map[string]rune{
	timeline.Starting: '.', timeline.JustReady: '=', timeline.Serving: '=', timeline.PreStop: '~', timeline.Shutdown: '-', timeline.Exited: ' ',
}

type textTimeline struct {
	*Report
	page       *page.Page
	from, step time.Duration
}

func (r *Report) writeTimeline(p *page.Page) {
	if r.run == nil || len(r.Phases) < 2 {
		return
	}
	axis := r.run.LoadSpan()
	t := textTimeline{r, p, axis.From, (axis.To-axis.From)/timelineColumns + 1}
	p.Blank()
	t.row(page.Bold, "Timeline", t.phases())
	t.row(page.Normal, "ready endpoints", t.each(t.ready))
	if len(t.drops) > 0 {
		t.row(page.Red, "drops", t.dropBars())
	}
	lanes := t.podLanes()
	legend := fmt.Sprintf("a column is %s", words.Duration(t.step))
	if lanes > 0 {
		legend += ";  . starting  = serving  ~ pre-stop  - shutdown  x drop"
	}
	t.row(page.Faint, "", []rune(legend))
}

func (t textTimeline) row(style page.Style, label string, cells []rune) {
	t.page.Line(style, fmt.Sprintf("%-*s  %s", labelWidth, page.Name(label, labelWidth), string(cells)))
}

func (t textTimeline) column(at time.Duration) int {
	return int(min(max(0, (at-t.from)/t.step), timelineColumns-1))
}

func (t textTimeline) each(glyph func(timeline.Span) rune) []rune {
	cells := make([]rune, timelineColumns)
	for i := range cells {
		from := t.from + time.Duration(i)*t.step
		cells[i] = glyph(timeline.Span{From: from, To: from + t.step})
	}
	return cells
}

func (t textTimeline) phases() []rune {
	cells := []rune(strings.Repeat(" ", timelineColumns))
	for _, phase := range t.run.Phases {
		copy(cells[t.column(phase.From):], []rune("|"+phase.Name+strings.Repeat(" ", len("baseline"))))
	}
	return cells
}

// ready shows the count of ready endpoints as a digit or, if the count ever exceeds 9, as a bar.
func (t textTimeline) ready(during timeline.Span) rune {
	if during.MeetsAny(t.run.Blind) {
		return '?'
	}
	most := 0
	for _, step := range t.run.Ready {
		most = max(most, step.Count)
	}
	count := t.run.FewestReady(during)
	if most > 9 && count > 0 {
		return bar(count, most)
	}
	return rune('0' + count)
}

func bar(value, most int) rune {
	bars := []rune(" ▁▂▃▄▅▆▇█")
	return bars[(value*(len(bars)-1)+most-1)/most]
}

func (t textTimeline) dropBars() []rune {
	counts := make([]int, timelineColumns)
	for i := range t.drops {
		counts[t.column(t.drops[i].Failed)]++
	}
	return mapEach(counts, func(count int) rune { return bar(count, slices.Max(counts)) })
}

// podLanes draws the pods with the most drops, and returns how many.
func (t textTimeline) podLanes() int {
	marks := map[*timeline.Pod][]int{}
	for i := range t.drops {
		if d := &t.drops[i]; len(d.Pods) > 0 {
			marks[d.Pods[0]] = append(marks[d.Pods[0]], t.column(d.Failed))
		}
	}
	pods := slices.DeleteFunc(slices.Clone(t.run.Pods), func(pod *timeline.Pod) bool { return marks[pod] == nil })
	pods = largest(pods, shownLanes, func(pod *timeline.Pod) int { return len(marks[pod]) })
	slices.SortStableFunc(pods, func(a, b *timeline.Pod) int { return marks[a][0] - marks[b][0] })
	for _, pod := range pods {
		cells := t.each(func(during timeline.Span) rune {
			if during.To < pod.Created {
				return ' '
			}
			return phaseGlyphs[pod.PhaseAt(during.From)]
		})
		for _, column := range marks[pod] {
			cells[column] = 'x'
		}
		t.row(page.Normal, pod.Name, cells)
	}
	return len(pods)
}
