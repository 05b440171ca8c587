package timeline

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
)

const maxSlots = 200_000

// Tally counts requests. Latency is of the good ones, from when each was due.
type Tally struct {
	Sent, Dropped int
	Errors        map[string]int
	Latency       stats.Histogram
}

func (t *Tally) add(request *recording.Request) {
	if t.Sent++; request.Error == "" {
		t.Latency.Add(request.End - request.Due)
		return
	}
	if t.Dropped++; t.Errors == nil {
		t.Errors = map[string]int{}
	}
	t.Errors[request.Error]++
}

type Counts struct {
	Sent, OK int
	// Balanced counts the good requests that were load-balanced: those on a new connection, or through a proxy.
	Balanced int
	// Latency is the sum over the good ones.
	Latency time.Duration
}

// Traffic sums up the requests, in memory that grows with the drops only.
type Traffic struct {
	// Sending is from the first request's due time to the last one's.
	Sending Span
	Total   Tally
	// ByPhase has the same order as Run.Phases.
	ByPhase []Tally
	// Rolling is the requests due from the trigger on.
	Rolling Tally
	ByLane  map[recording.Lane]*Tally
	ByNode  map[string]*Tally
	// OldRevision and NewRevision split the requests whose pod is known.
	OldRevision, NewRevision Tally
	// Unsent counts the prober's own failures, by reason.
	Unsent map[string]int
	// Doubtful counts those of Unsent that were in fact sent, and timed out while the prober itself was stalled.
	Doubtful int
	Late     int
	// Kept is set when any request went on a connection that had carried another.
	Kept   bool
	MaxLag time.Duration
	// Drops are in the order of their Start.
	Drops []Drop
	// Grain is the length of a slot, and so the shortest span that During and Slowest can tell apart.
	Grain time.Duration

	// transit is how long a request takes to reach the server, by which During and Slowest move the times of sending.
	transit time.Duration
	// before[i] sums the requests sent before slot i.
	before []Counts
	// slowest[i] is the worst latency of a good request sent in slot i.
	slowest []time.Duration
}

func (r *Run) readTraffic(rec *recording.Recording) error {
	t := &r.Traffic
	*t = Traffic{
		Sending: Span{Never, 0}, ByPhase: make([]Tally, len(r.Phases)), Unsent: map[string]int{},
		ByLane: map[recording.Lane]*Tally{}, ByNode: map[string]*Tally{},
		Grain: max(5*time.Millisecond, r.Length/maxSlots),
	}
	slots := int(r.Length/t.Grain) + 1
	t.before, t.slowest = make([]Counts, slots+1), make([]time.Duration, slots)
	var drops dropList
	if err := rec.EachRequest(func(request recording.Request) { r.count(&request, &drops) }); err != nil {
		return err
	}
	for i := 1; i <= slots; i++ {
		t.before[i] = t.before[i].plus(t.before[i-1], 1)
	}
	t.Drops = slices.Concat(append(drops.full, drops.last)...)
	r.moveToServer(t.Drops)
	sortByStart(t.Drops)
	t.Sending.From = min(t.Sending.From, t.Sending.To)
	first, last := &r.Phases[0], &r.Phases[len(r.Phases)-1]
	last.To = max(last.From, min(r.Length, t.Sending.To+r.Interval()))
	first.From = min(first.To, t.Sending.From)
	return nil
}

func (r *Run) count(request *recording.Request, drops *dropList) {
	t := &r.Traffic
	t.Sending = Span{min(t.Sending.From, request.Due), max(t.Sending.To, request.Due)}
	if request.Unsent {
		t.Unsent[request.Error]++
		if request.Error == recording.ProberStalled && request.End > request.Start {
			t.Doubtful++
		}
		return
	}
	lag := request.Start - request.Due
	if t.MaxLag = max(t.MaxLag, lag); lag > recording.LateAfter {
		t.Late++
	}
	t.Kept = t.Kept || request.Reused
	t.Total.add(request)
	t.ByPhase[r.PhaseAt(request.Due)].add(request)
	if request.Due >= r.Trigger {
		t.Rolling.add(request)
	}
	stats.Entry(t.ByLane, request.Lane).add(request)
	stats.Entry(t.ByNode, r.Senders[request.Source].Node).add(request)
	r.countLogged(request)
	pod := r.identify(request)
	switch {
	case pod == nil, request.Pod == "" && request.Peer == "": // logs and socket tables name the pods of drops alone
	case pod.New:
		t.NewRevision.add(request)
	default:
		t.OldRevision.add(request)
	}

	slot := int(request.Start / t.Grain)
	sums := &t.before[slot+1]
	if sums.Sent++; request.Error != "" {
		drops.add(request, r.outcomeOf(request, pod))
		return
	}
	r.countAnswer(request, pod)
	sums.OK++
	sums.Latency += request.End - request.Due
	t.slowest[slot] = max(t.slowest[slot], request.End-request.Due)
	if !request.Reused || r.Load.Route == recording.Proxied {
		sums.Balanced++
	}
}

func (c Counts) plus(other Counts, sign int) Counts {
	return Counts{c.Sent + sign*other.Sent, c.OK + sign*other.OK, c.Balanced + sign*other.Balanced,
		c.Latency + time.Duration(sign)*other.Latency}
}

// MeanLatency is that of the good requests, or 0 when there is none.
func (c Counts) MeanLatency() time.Duration { return c.Latency / time.Duration(max(1, c.OK)) }

func (t *Traffic) slots(during Span) (from, to int) {
	index := func(at time.Duration) int {
		return int(min(max(0, (at-t.transit)/t.Grain), time.Duration(len(t.slowest))))
	}
	return index(during.From), max(index(during.From), index(during.To))
}

// During sums the requests that reached the server in a span, to within a few milliseconds at each end.
func (t *Traffic) During(span Span) Counts {
	from, to := t.slots(span)
	return t.before[to].plus(t.before[from], -1)
}

func (t *Traffic) Slowest(span Span) (slowest time.Duration) {
	from, to := t.slots(span)
	for _, latency := range t.slowest[from:to] {
		slowest = max(slowest, latency)
	}
	return slowest
}

func (t *Traffic) DropsBefore(at time.Duration) int {
	return sort.Search(len(t.Drops), func(i int) bool { return t.Drops[i].Start >= at })
}

// Drop is a dropped request. It has the fields of a recording.Request, in a third of the memory.
// Start and End are as the server saw them: when the request arrived, and when it failed there.
type Drop struct {
	Seq                            uint64
	Due, Start, End, ConnectionAge time.Duration
	// Port is its source port, or 0.
	Port int
	*Outcome
}

func (d *Drop) Span() Span { return Span{d.Start, d.End} }

func (d *Drop) Took() time.Duration { return d.End - d.Start }

// OnHeldWebSocket reports whether d is the end of a WebSocket that the load was keeping open.
func (d *Drop) OnHeldWebSocket() bool { return d.Reused && strings.HasPrefix(d.Error, "ws-") }

// Outcome is the part of a drop that many have in common. They share it, so it must not be changed.
type Outcome struct {
	Error, Detail, Author string
	// Upstream is the outcome of a proxy's last attempt, where its log gives it. NoBackend is set if it had no pod to try.
	Upstream         string
	NoBackend        bool
	Status, Source   int
	Lane             recording.Lane
	Stage            recording.Stage
	Reused, StaleNAT bool
	// Named is set when the application gave a pod's name, known or not.
	Named bool
	// Reached is the pod that the connection is known to have reached, or nil.
	Reached *Pod
}

// dropList gathers drops in blocks, as one growing slice would leave several times its size in garbage.
type dropList struct {
	full     [][]Drop
	last     []Drop
	outcomes map[Outcome]*Outcome
}

func (r *Run) outcomeOf(request *recording.Request, reached *Pod) Outcome {
	logged := r.logged[request.Seq]
	return Outcome{
		Error: request.Error, Detail: request.Detail, Author: request.Author, Status: request.Status, Source: request.Source,
		Upstream: r.upstreamOutcome(request.Seq), NoBackend: request.Detail == recording.NoBackend || logged != nil && logged.NoBackend,
		Lane: request.Lane, Stage: request.Stage, Reused: request.Reused, StaleNAT: request.StaleNAT, Named: request.Pod != "", Reached: reached,
	}
}

func (l *dropList) add(r *recording.Request, key Outcome) {
	const blockSize, mostOutcomes = 8192, 1 << 16
	outcome := l.outcomes[key]
	if outcome == nil {
		if l.outcomes == nil || len(l.outcomes) == mostOutcomes {
			l.outcomes = map[Outcome]*Outcome{}
		}
		outcome = new(key)
		l.outcomes[key] = outcome
	}
	if len(l.last) == blockSize {
		l.full, l.last = append(l.full, l.last), make([]Drop, 0, blockSize)
	}
	l.last = append(l.last, Drop{r.Seq, r.Due, r.Start, r.End, r.ConnectionAge, r.Port, outcome})
}

func sortByStart(drops []Drop) {
	slices.SortFunc(drops, func(a, b Drop) int {
		if order := cmp.Compare(a.Start, b.Start); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), strings.Compare(a.Error, b.Error))
	})
}
