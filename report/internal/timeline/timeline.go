// Package timeline is the first step of the analysis. It says what each pod, endpoint and route did and when,
// as intervals on one time axis, each with its uncertainty.
package timeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// Never is the time of something that did not happen. It is small enough that sums with it do not overflow.
	Never = time.Duration(1 << 60)
	// watchDelay is how long a change may have been in effect before the watch delivered it.
	watchDelay = 100 * time.Millisecond
)

// Span is a closed interval. For a single event, it is the earliest and the latest time possible.
type Span struct{ From, To time.Duration }

var never = Span{Never, Never}

func At(t time.Duration) Span { return Span{t, t} }

func (s Span) Happened() bool { return s.From < Never }

func (s Span) Holds(t time.Duration) bool { return s.From <= t && t <= s.To }

func (s Span) Meets(other Span) bool { return s.From <= other.To && other.From <= s.To }

// MeetsAny reports whether s overlaps any of spans, which are in order and apart.
func (s Span) MeetsAny(spans []Span) bool {
	_, found := Find(spans, s)
	return found
}

func (s Span) Widen(by time.Duration) Span { return Span{s.From - by, s.To + by} }

type Phase struct {
	Name string
	Span
}

// Revision is one pod template that the workload had.
type Revision struct {
	Name   string
	Images []string
	Began  time.Duration
	// Superseded is set when a newer one came before it was complete.
	Superseded bool

	template int
	complete bool
}

// Step is a count that holds from a time on.
type Step struct {
	At    time.Duration
	Count int
}

type Run struct {
	recording.Header
	Length time.Duration
	Cut    bool
	End    recording.End
	// Trigger and Completed are Never where they did not happen.
	Trigger, Completed time.Duration
	Phases             []Phase

	// After is the workload's status at the end.
	After       recording.Status
	Revisions   []Revision
	CanarySteps []Phase
	// Pods are in the order of their creation.
	Pods []*Pod
	// Ready counts the Service's ready endpoints. Empty is when there was none.
	Ready []Step
	Empty []Span
	// Blind is when the watch was disconnected.
	Blind []Span
	// UsualReady counts the ready endpoints at the trigger.
	UsualReady int
	// FirstNewReady and LastNewReady are when the first and the last new pod became ready, and FirstStop when any pod first stopped.
	FirstNewReady, LastNewReady, FirstStop time.Duration
	// EarlierStops is set when pods stopped so shortly before the trigger that NAT entries may remain.
	EarlierStops bool
	Events       []recording.Fact
	Notes        []string
	Senders      map[int]recording.Sender
	Turnover     recording.Turnover
	// Counters is nil if the pods' counters were not asked for.
	Counters *recording.Counters
	// Foreign counts the ready endpoints at the trigger that are not the workload's pods.
	Foreign int
	// Deletion is the deletion that ended the run, and Recreation one after which the object was created again. Either may be nil.
	Deletion, Recreation *recording.Fact
	// Slack is how far apart two observations of one event may be.
	Slack time.Duration
	// RoundTrip is the network's, to where the load's connections end. It is 0 if it is not known.
	RoundTrip time.Duration
	// ServiceChecks are the witness's connections to the workload's Service.
	ServiceChecks []Check
	// InsideProblem says why some pod was not read from within.
	InsideProblem string

	Traffic
	Answers
	Release
	Logs

	byUID          map[string]*Pod
	byName, byPeer map[string][]*Pod
}

func Build(rec *recording.Recording) (*Run, error) {
	r := &Run{
		Header: rec.Header, Length: rec.Length, Cut: rec.Cut, Trigger: Never, Completed: Never, FirstNewReady: Never, FirstStop: Never,
		Senders: map[int]recording.Sender{}, byUID: map[string]*Pod{}, byName: map[string][]*Pod{}, byPeer: map[string][]*Pod{},
	}
	facts := inOrder(rec.Facts)
	r.readRun(facts)
	r.readStatuses(facts)
	r.readPods(facts)
	r.readEndpoints(facts)
	r.readRelease(facts)
	r.readInside(facts)
	r.readLogs(facts)
	for _, pod := range r.Pods {
		pod.inferMoments(r)
		if pod.New && pod.FirstRouted.Happened() {
			r.FirstNewReady, r.LastNewReady = min(r.FirstNewReady, pod.FirstRouted.From), max(r.LastNewReady, pod.FirstRouted.To)
		}
		r.FirstStop = min(r.FirstStop, pod.Stopped.From)
	}
	r.UsualReady = r.ReadyAt(min(r.Trigger, r.Length))
	r.dividePhases()
	r.prepareAnswers()
	return r, r.readTraffic(rec)
}

// inOrder sorts by time and then by content, so that the order of writing changes nothing.
func inOrder(written []recording.Fact) []recording.Fact {
	facts := slices.Clone(written)
	slices.SortFunc(facts, func(a, b recording.Fact) int { return cmp.Compare(a.At, b.At) })
	for from, to := 0, 0; from < len(facts); from = to {
		for to < len(facts) && facts[to].At == facts[from].At {
			to++
		}
		sortByContent(facts[from:to])
	}
	return facts
}

func sortByContent(facts []recording.Fact) {
	encoded := map[recording.Fact][]byte{}
	content := func(fact recording.Fact) []byte {
		if encoded[fact] == nil {
			encoded[fact], _ = json.Marshal(fact) // it was read from JSON, so this cannot fail
		}
		return encoded[fact]
	}
	slices.SortFunc(facts, func(a, b recording.Fact) int { return bytes.Compare(content(a), content(b)) })
}

func (r *Run) readRun(facts []recording.Fact) {
	var clockError time.Duration
	noted := map[string]bool{}
	for _, fact := range facts {
		switch {
		case fact.Trigger != nil:
			r.Trigger = min(r.Trigger, fact.At)
		case fact.End != nil:
			r.End = *fact.End
		case fact.Note != nil && !noted[fact.Note.Text]:
			r.Notes, noted[fact.Note.Text] = append(r.Notes, fact.Note.Text), true
		case fact.Gap != nil && fact.Gap.Resource != "events":
			r.Blind = append(r.Blind, Span{min(max(0, fact.Gap.From), fact.At), fact.At})
		case fact.Event != nil && fact.Initial:
			r.EarlierStops = r.EarlierStops || fact.Event.Reason == "Killing"
		case fact.Event != nil:
			r.Events = append(r.Events, fact)
		case fact.Turnover != nil:
			r.Turnover.Add(*fact.Turnover)
		case fact.Counters != nil:
			r.Counters = fact.Counters
		case fact.Check != nil && fact.Check.Pod == "":
			r.ServiceChecks = append(r.ServiceChecks, Check{At(fact.At), fact.Check.Error})
		case fact.Deleted != nil:
			r.Deletion = cmp.Or(r.Deletion, &fact)
		case fact.Sender != nil:
			known, more := r.Senders[fact.Sender.Index], fact.Sender
			r.Senders[more.Index] = recording.Sender{
				Index: more.Index, Node: cmp.Or(more.Node, known.Node), Software: cmp.Or(more.Software, known.Software),
				ClockError: max(more.ClockError, known.ClockError), Redirect: cmp.Or(known.Redirect, more.Redirect),
				Server: cmp.Or(known.Server, more.Server), RoundTrip: cmp.Or(max(0, more.RoundTrip), known.RoundTrip),
			}
			clockError = max(clockError, min(more.ClockError, time.Minute))
		}
	}
	// A deletion does not end the run if the user's command creates the object again.
	if r.End.Abort != recording.TargetDeleted && r.End.Abort != recording.Disturbed {
		r.Deletion, r.Recreation = nil, r.Deletion
	}
	r.Slack = 5*time.Millisecond + clockError
	r.Blind = merge(r.Blind)
}

func merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	var merged []Span
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && merged[last].Meets(span) {
			merged[last].To = max(merged[last].To, span.To)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// Find returns the first of spans, which are in order and apart, that meets within.
func Find(spans []Span, within Span) (Span, bool) {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].To >= within.From })
	if i < len(spans) && spans[i].Meets(within) {
		return spans[i], true
	}
	return never, false
}

// seenAt is when a change may have happened, if the watch delivered it at t.
func (r *Run) seenAt(t time.Duration) Span {
	if gap, blind := Find(r.Blind, Span{t - watchDelay, t}); blind {
		return Span{gap.From - watchDelay, t}
	}
	return Span{t - watchDelay, t}
}

// Interval is the time between two requests.
func (r *Run) Interval() time.Duration {
	if !(r.Load.Rate >= 0.001) {
		return time.Second
	}
	return time.Duration(float64(time.Second) / r.Load.Rate)
}
