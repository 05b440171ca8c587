package path

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// Symptom is the set of things that may have happened at a pod, given what the client saw.
// A proxy makes the set larger: its 502 may stand for a refusal or for a cut.
type Symptom uint8

const (
	// Refusal: the pod's network answered that nothing listens.
	Refusal Symptom = 1 << iota
	// Silence: nothing answered the connection attempt.
	Silence
	// Cut: the connection closed during the request.
	Cut
	// Hang: the connection was made, and no answer came in time.
	Hang
	// BadAnswer: the pod gave a wrong answer.
	BadAnswer
	// NoPod: a proxy had no pod to try.
	NoPod

	NoConnection = Refusal | Silence
)

// retransmit is just under the first retry of a lost SYN, so an attempt that took longer went unanswered at first.
const retransmit = 900 * time.Millisecond

// protocolCuts are the errors of HTTP/2, WebSocket and gRPC for a connection or stream that ended during a request.
var protocolCuts = []string{
	recording.H2Reset, recording.H2GoAway, recording.WSCut, recording.WSError, recording.WSClosed, "grpc-cancelled",
}

// httpEquivalents are the gRPC and HTTP/2 errors that mean the same as an HTTP status.
var httpEquivalents = map[string]int{
	"grpc-unavailable": http.StatusServiceUnavailable, "grpc-resource-exhausted": http.StatusTooManyRequests,
	"grpc-deadline-exceeded": http.StatusGatewayTimeout, "grpc-internal": http.StatusInternalServerError,
	"grpc-unknown": http.StatusInternalServerError, recording.H2Refused: http.StatusServiceUnavailable,
}

// loggedSymptoms are those of the outcomes in a proxy's log.
var loggedSymptoms = map[string]Symptom{
	recording.Refused: Refusal, recording.Unreachable: Silence, recording.Reset: Cut, recording.Timeout: Hang,
}

// Drop is a dropped request, with what it shows of the last hop.
type Drop struct {
	*timeline.Drop
	// Failed is when it went wrong. For a time-out that is its start, as a packet is lost long before the client gives up.
	Failed  time.Duration
	Symptom Symptom
	PortUse PortUse
	// EntryLeftBy is, with RepeatedPort, the index in Drops of the connection that left the NAT entry.
	EntryLeftBy int32
	Class       *ErrorClass
}

func (p *Path) newDrop(request *timeline.Drop) Drop {
	d := Drop{Drop: request, Failed: request.End}
	if d.Symptom = p.symptomOf(&d); p.Proxied && d.Author != "" && d.Author != recording.Application && !p.mayBePodsOwnPage(d.Author) {
		d.Symptom &^= BadAnswer
	}
	if d.Is(Silence | Hang) {
		d.Failed = d.Start
	}
	return d
}

func (p *Path) symptomOf(d *Drop) Symptom {
	slow, closed := d.Took() > retransmit, d.Error == recording.EOF || d.Error == recording.Reset
	switch logged := loggedSymptoms[d.Upstream]; {
	case logged != 0:
		return logged
	case d.Error == recording.DNS, d.Error == recording.TLS, d.Stage == recording.Connecting && p.Load.Route == recording.Proxied:
		return 0 // it failed before it got to any pod
	case d.Stage == recording.Connecting && d.Error != recording.Timeout && d.Error != recording.Unreachable && !slow:
		return Refusal
	case d.Stage == recording.Connecting:
		return Silence
	case d.Error == recording.Timeout && p.Proxied && d.Stage == recording.Waiting:
		return Silence | Hang
	case d.Error == recording.Timeout:
		return Hang
	case slices.Contains(protocolCuts, d.Error), d.Error == recording.Truncated, closed && !p.Proxied:
		return Cut
	case closed:
		return Cut | Refusal // a TCP proxy closes the connection when the pod refuses its own
	case !p.Proxied || d.Named || d.Author == recording.Application || d.Upstream == recording.Application:
		return BadAnswer
	case d.HasStatus(http.StatusGatewayTimeout):
		return Silence | Hang | BadAnswer
	case !d.HasStatus(http.StatusBadGateway, http.StatusServiceUnavailable):
		return BadAnswer
	case slow:
		return Silence | Cut | BadAnswer
	}
	return NoConnection | Cut | BadAnswer
}

// Is reports whether d may have any of the symptoms.
func (d *Drop) Is(symptoms Symptom) bool { return d.Symptom&symptoms != 0 }

// MetSilence reports whether d's connection attempt went unanswered. A proxy's quick error is far more often a refusal.
func (d *Drop) MetSilence() bool { return d.Is(Silence) && !d.Is(Refusal) }

// HTTPStatus is d's status, or the one that its error is equivalent to.
func (d *Drop) HTTPStatus() int { return cmp.Or(httpEquivalents[d.Error], d.Status) }

func (d *Drop) HasStatus(statuses ...int) bool { return slices.Contains(statuses, d.HTTPStatus()) }

// Attempt is when d's connection attempt may have arrived at the pod's port.
func (p *Path) Attempt(d *Drop) timeline.Span {
	const inTransit = 50 * time.Millisecond
	if d.Took() > retransmit {
		return timeline.Span{From: d.Start, To: d.Start + inTransit}.Widen(p.Slack)
	}
	return d.Span().Widen(p.Slack)
}

// KeptToPod reports whether d reused a connection that ends at a pod, so that no route was consulted for it.
func (p *Path) KeptToPod(d *Drop) bool { return d.Reused && !p.Proxied }

// WasWorkedOn reports whether d took too long to be a refusal. It is false where good requests are too quick to tell.
func (p *Path) WasWorkedOn(d *Drop) bool {
	const measurable = 20 * time.Millisecond
	return p.Work >= measurable && d.Took() >= max(measurable/2, p.Work/4)
}

// CrossedClose reports whether d's connection was closed while its request was still on the way to the server.
func (p *Path) CrossedClose(d *Drop) bool {
	return d.Symptom == Cut && d.Stage == recording.Waiting && p.RoundTrip > p.Slack && d.Took() < p.RoundTrip/4 && !p.WasWorkedOn(d)
}

// ProbablyCut reports whether a proxy's error that may stand for a refusal or a cut took long enough to be a cut.
func (p *Path) ProbablyCut(d *Drop) bool { return d.Is(Cut) && d.Is(Refusal) && p.WasWorkedOn(d) }

// ErrorClass sums up the drops that have the same error.
type ErrorClass struct {
	// Before counts those that predate the trigger, and rate is a high estimate of their share of the baseline.
	// Both are 0 if they had ended well before the trigger.
	Before int
	rate   float64
	// Lasting is set when they went on after the rollout, above that rate, and PodsCleared when direct requests to the pods did not.
	Lasting, PodsCleared bool
	// InSteady counts those sent in Path.Steady, and JustBeforeNew those in the second before the first new pod was ready.
	InSteady, JustBeforeNew int

	// slowInSteady counts those of InSteady that may have waited for a connection.
	slowInSteady  int
	starts        []time.Duration
	byApplication bool
}

func (c *ErrorClass) during(span timeline.Span) int {
	from, _ := slices.BinarySearch(c.starts, span.From)
	to, _ := slices.BinarySearch(c.starts, span.To)
	return max(0, to-from)
}

func (c *ErrorClass) last() time.Duration { return c.starts[len(c.starts)-1] }

// mostlySlow asks only for a majority: when a node gives up on a dead address, it fails even the newest waiting connection at once.
func (c *ErrorClass) mostlySlow() bool { return 2*c.slowInSteady > c.InSteady }

func (p *Path) classifyErrors() {
	classes := map[string]*ErrorClass{}
	for i := range p.Drops {
		d := &p.Drops[i]
		d.Class = stats.Entry(classes, d.Error)
		if d.Class.starts = append(d.Class.starts, d.Start); p.PredatesTrigger(d) {
			d.Class.Before++
		}
		d.Class.byApplication = d.Class.byApplication || d.Named || d.Author == recording.Application || d.Upstream == recording.Application
		slow := d.MetSilence() || d.Is(Silence) && d.Took() > 2*p.Work+100*time.Millisecond
		if slow && p.Steady.Holds(d.Start) {
			d.Class.slowInSteady++
		}
	}
	for _, c := range classes {
		if p.endedBeforeTrigger(c) {
			c.Before = 0
		}
		seen := float64(c.Before)
		c.rate = (seen + math.Sqrt(seen)) / float64(max(1, p.ByPhase[0].Sent))
		c.InSteady, c.JustBeforeNew = c.during(p.Steady), c.during(timeline.Span{From: p.FirstNewReady - time.Second, To: p.FirstNewReady})
		c.Lasting = p.lasts(c)
		c.PodsCleared = c.Lasting && p.clearsPods(c)
		p.AnyLasting = p.AnyLasting || c.Lasting
	}
}

// endedBeforeTrigger reports whether the baseline's errors were followed by a pause too long to be chance.
func (p *Path) endedBeforeTrigger(c *ErrorClass) bool {
	if c.Before == 0 {
		return false
	}
	next := p.Length
	if c.Before < len(c.starts) {
		next = c.starts[c.Before]
	}
	early, untilNext := p.During(timeline.Span{To: c.starts[c.Before-1] + p.Grain}).Sent, p.During(timeline.Span{To: next}).Sent
	return float64(c.Before-1)*math.Log(float64(max(1, untilNext))/float64(max(1, early))) > convincing
}

// PredatesTrigger reports whether d failed before the trigger, or was already stuck by then and not merely in flight.
func (p *Path) PredatesTrigger(d *Drop) bool {
	stuck := d.Error == recording.Timeout || d.Stage == recording.Connecting
	return d.End <= p.Trigger || stuck && d.Start+3*p.Work < p.Trigger
}

func (p *Path) lasts(c *ErrorClass) bool {
	expected := c.rate * float64(p.During(p.Steady).Sent)
	if p.FirstNewReady >= timeline.Never || c.InSteady < 2 || c.Before > 0 && !stats.Exceeds(c.InSteady, expected) {
		return false
	}
	// A pod that is warming up fails all of its requests, then recovers. A lasting fault goes on to the end, or fails far fewer.
	share := float64(c.InSteady) / float64(max(1, p.During(timeline.Span{From: p.Steady.From, To: c.last()}).Sent))
	return p.NearEnd(c.last()) || share < 0.2/float64(max(1, p.UsualReady))
}

// StandsOut reports whether d's error was more common around d than its rate in the baseline explains.
func (p *Path) StandsOut(d *Drop) bool {
	around := timeline.At(d.Start).Widen(max(400*time.Millisecond, 20*p.Interval()))
	// d itself does not count, as the span was chosen to hold it.
	return stats.Exceeds(d.Class.during(around)-1, d.Class.rate*float64(p.During(around).Sent))
}
