package webpage

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// explanation is what drops must share to be counted together. Pod is an index into Timeline.Pods, or -1.
type explanation struct {
	Error      string  `json:"error"`
	Cause      string  `json:"cause,omitempty"`
	Pod        int     `json:"pod"`
	Confidence string  `json:"confidence,omitempty"`
	PodPhase   string  `json:"podPhase,omitempty"`
	Event      string  `json:"event,omitempty"`
	EventAt    float64 `json:"eventAt,omitempty"`
}

// dropKind lists the other pods and causes of all its drops, so that merging never makes a drop look more certain.
type dropKind struct {
	explanation
	Rivals       []int    `json:"rivals,omitempty"`
	Alternatives []string `json:"alternatives,omitempty"`
	Example      string   `json:"example,omitempty"`
}

type mark struct {
	kind, count int
	timeline.Span
}

func (t *Timeline) addDrops(all []cause.Drop, pods []*timeline.Pod, explained bool, detail Detail) {
	laneOf := map[*timeline.Pod]int{}
	for i, pod := range pods {
		laneOf[pod] = i
	}
	kindOf := map[explanation]int{}
	marks := make([]mark, len(all))
	for i := range all {
		drop := &all[i]
		key := explanation{Error: drop.Error, Pod: -1}
		if explained {
			key = explanation{drop.Error, drop.Cause, -1, drop.Confidence, drop.PodPhase, drop.Event, millis(drop.EventAt)}
		}
		if explained && len(drop.Pods) > 0 {
			key.Pod = laneOf[drop.Pods[0]]
		}
		index, known := kindOf[key]
		if !known {
			index, kindOf[key] = len(t.Kinds), len(t.Kinds)
			key.Error, key.Event = words.Truncate(key.Error, 60), words.Truncate(key.Event, 120)
			t.Kinds = append(t.Kinds, dropKind{explanation: key, Example: words.Truncate(drop.Detail, min(200, 20+int(detail)/10))})
		}
		if kind := &t.Kinds[index]; key.Pod >= 0 {
			for _, pod := range drop.Pods[1:] {
				kind.Rivals = addUnique(kind.Rivals, laneOf[pod])
			}
			kind.Alternatives = addUnique(kind.Alternatives, drop.Alternatives...)
		}
		marks[i] = mark{index, 1, timeline.At(drop.Failed)}
	}

	slices.SortFunc(marks, func(a, b mark) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.From, b.From)) })
	step := time.Millisecond
	for marks = merge(marks, step); len(marks) > int(detail)+len(t.Kinds); marks = merge(marks, step) {
		step *= 2
	}
	t.MarkStep = millis(step)
	for _, m := range marks {
		// Rounding up could carry a mark into the next step.
		from, to := m.From.Truncate(100*time.Microsecond), m.To.Truncate(100*time.Microsecond)
		t.Marks = append(t.Marks, [4]float64{float64(m.kind), float64(m.count), millis(from), millis(to)})
	}
}

func addUnique[T comparable](set []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}

// merge joins, in place, the marks of one kind in one step. They are in order of kind and then time.
func merge(marks []mark, step time.Duration) []mark {
	merged := marks[:0]
	for _, m := range marks {
		if last := len(merged) - 1; last >= 0 && merged[last].kind == m.kind && merged[last].From/step == m.From/step {
			merged[last].count += m.count
			merged[last].To = m.To
		} else {
			merged = append(merged, m)
		}
	}
	return merged
}
