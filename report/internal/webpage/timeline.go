package webpage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Timeline is what the page's script draws. Times are in milliseconds since the run began.
type Timeline struct {
	From    float64 `json:"from"`
	To      float64 `json:"to"`
	Phases  []span  `json:"phases"`
	Steps   []span  `json:"steps,omitempty"`
	Blind   []span  `json:"blind,omitempty"`
	Traffic traffic `json:"traffic"`
	// Ready holds pairs of a time and a count. It is absent for a run with no workload.
	Ready [][2]float64 `json:"ready,omitempty"`
	Pods  []lane       `json:"pods,omitempty"`
	// Warnings are about the workload itself.
	Warnings []warning  `json:"warnings,omitempty"`
	Kinds    []dropKind `json:"kinds,omitempty"`
	// Each mark is an index into Kinds, a count, and the times of its first and last drop.
	Marks [][4]float64 `json:"marks,omitempty"`
	// No mark spans a multiple of MarkStep.
	MarkStep float64 `json:"markStep"`
}

type span struct {
	Name string  `json:"name,omitempty"`
	From float64 `json:"from"`
	To   float64 `json:"to"`
}

// traffic has one entry in each list for every Step, counted from time 0.
type traffic struct {
	Step    float64   `json:"step"`
	Sent    []int     `json:"sent"`
	OK      []int     `json:"ok"`
	Mean    []float64 `json:"mean"`
	Slowest []float64 `json:"slowest"`
}

type lane struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	New  bool   `json:"new,omitempty"`
	// NeverReady is set for a new pod of a stalled rollout that never became an endpoint.
	NeverReady bool      `json:"neverReady,omitempty"`
	Life       []span    `json:"life,omitempty"`
	Routed     []span    `json:"routed,omitempty"`
	Moments    []moment  `json:"moments,omitempty"`
	Warnings   []warning `json:"warnings,omitempty"`
}

type moment struct {
	At   float64 `json:"at"`
	Text string  `json:"text"`
}

type warning struct {
	moment
	Reason string `json:"reason"`
	// Later counts the warnings after this one that were left out.
	Later int `json:"later,omitempty"`
}

// Detail is about how many points a timeline may have, for traffic and again for drops.
type Detail int

const (
	Finest   Detail = 20_000
	Coarsest Detail = 60
)

// NewTimeline summarizes a run. Less detail gives wider steps, but the counts stay exact.
// Unless explained is set, drops are given no pod and no cause.
func NewTimeline(run *timeline.Run, drops []cause.Drop, explained bool, detail Detail) *Timeline {
	axis := run.LoadSpan()
	for i := range drops {
		axis = timeline.Span{From: min(axis.From, drops[i].Failed), To: max(axis.To, drops[i].Failed)}
	}
	t := &Timeline{From: millis(axis.From), To: millis(axis.To), Traffic: trafficOf(run, detail)}
	t.Phases, t.Steps = spansOf(run.Phases, axis), spansOf(run.CanarySteps, axis)
	for _, gap := range run.Blind {
		t.Blind = append(t.Blind, spansOf([]timeline.Phase{{Span: gap}}, axis)...)
	}
	pods := inRolloutOrder(run.Pods)
	t.addDrops(drops, pods, explained, detail)
	if run.Workload == nil {
		for i := range t.Phases {
			t.Phases[i].Name = "load"
		}
		return t
	}
	for _, step := range run.Ready {
		t.Ready = append(t.Ready, [2]float64{millis(step.At), float64(step.Count)})
	}
	if len(run.Ready) == 0 && len(run.Empty) > 0 {
		t.Ready = [][2]float64{{0, 0}}
	}
	warnings := warningsOf(run, detail)
	t.Warnings = warnings[""]
	for _, pod := range pods {
		lane := laneOf(pod, axis, warnings[pod.UID])
		lane.NeverReady = run.End.Stall != "" && pod.New && len(pod.Routed) == 0
		t.Pods = append(t.Pods, lane)
	}
	return t
}

func millis(d time.Duration) float64 { return math.Round(float64(d.Microseconds())/100) / 10 }

func spansOf(phases []timeline.Phase, axis timeline.Span) []span {
	spans := []span{}
	for _, phase := range phases {
		if from, to := max(phase.From, axis.From), min(phase.To, axis.To); from < to {
			spans = append(spans, span{words.Truncate(phase.Name, 80), millis(from), millis(to)})
		}
	}
	return spans
}

func trafficOf(run *timeline.Run, detail Detail) traffic {
	// With few requests in a step, the pacer's jitter would look like a change of rate.
	steady := min(20*run.Interval(), max(time.Second, run.Interval()))
	step := (max(steady, run.Length/time.Duration(detail), 1) + run.Grain - 1).Truncate(run.Grain)
	t := traffic{Step: float64(step) / float64(time.Millisecond)}
	for from := time.Duration(0); from <= run.Length; from += step {
		during := timeline.Span{From: from, To: from + step}
		sums := run.During(during)
		t.Sent, t.OK = append(t.Sent, sums.Sent), append(t.OK, sums.OK)
		t.Mean, t.Slowest = append(t.Mean, millis(sums.MeanLatency())), append(t.Slowest, millis(run.Slowest(during)))
	}
	return t
}

// inRolloutOrder lists old pods in the order of their deletion, then new pods in the order of their creation.
func inRolloutOrder(pods []*timeline.Pod) []*timeline.Pod {
	place := func(pod *timeline.Pod) time.Duration {
		if pod.New {
			return timeline.Never + 1
		}
		return pod.Deleted.To
	}
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *timeline.Pod) int { return cmp.Compare(place(a), place(b)) })
}

func laneOf(pod *timeline.Pod, axis timeline.Span, warnings []warning) lane {
	l := lane{Name: words.Truncate(pod.Name, 253), Node: words.Truncate(pod.Node, 253), New: pod.New, Warnings: warnings}
	l.Life = spansOf(pod.Life(), timeline.Span{From: axis.From, To: min(axis.To, pod.Gone)})
	for _, routed := range pod.Routed {
		l.Routed = append(l.Routed, spansOf([]timeline.Phase{{Span: routed}}, axis)...)
	}
	add := func(known bool, at time.Duration, text string) {
		if known && at < timeline.Never {
			l.Moments = append(l.Moments, moment{millis(at), text})
		}
	}
	add(pod.New, pod.Created, "created")
	add(pod.New && pod.Checked, pod.Accepting.To, "seen accepting")
	add(pod.New, pod.FirstRouted.To, "endpoint ready")
	add(true, pod.Deleted.To, "deleted")
	add(pod.Deleted.Happened(), pod.Unrouted(), "endpoint removed")
	add(pod.SignalKnown(), pod.SignalAt, "signalled, going by its spec")
	add(pod.Checked, pod.Stopped.To, "seen closed")
	add(true, pod.Exited.To, "exit reported")
	slices.SortStableFunc(l.Moments, func(a, b moment) int { return cmp.Compare(a.At, b.At) })
	return l
}

// warningsOf returns the first few warnings of each pod by its UID, and those of the workload under "".
func warningsOf(run *timeline.Run, detail Detail) map[string][]warning {
	most := min(20, 1+int(detail)/10/max(1, len(run.Pods)))
	warnings := map[string][]warning{}
	add := func(uid string, at time.Duration, reason, text string) {
		if kept := warnings[uid]; len(kept) == most {
			kept[most-1].Later++
			return
		}
		warnings[uid] = append(warnings[uid], warning{moment: moment{millis(at), words.Truncate(text, 400)}, Reason: words.Truncate(reason, 60)})
	}
	for _, pod := range run.Pods {
		for _, crash := range pod.Crashes {
			add(pod.UID, crash.When.To, "Container ended",
				crash.Container+" exited with code "+words.Number(crash.Exit.Code)+" "+crash.Exit.Reason)
		}
	}
	for _, fact := range run.Events {
		if fact.Event.Warning {
			add(fact.Event.Pod, fact.At, fact.Event.Reason, fact.Event.Message)
		}
	}
	return warnings
}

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
