package cause

import (
	"net/http"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// shape is the set of things that may have happened at a pod, given what the client saw.
// A proxy blurs them: its 502 may stand for a refusal or for a cut.
type shape uint8

const (
	// refusal: the pod's network answered that nothing listens.
	refusal shape = 1 << iota
	// silence: nothing answered the connection attempt.
	silence
	// cut: the connection closed under the request.
	cut
	// hang: the connection was made, and no answer came in time.
	hang
	// badAnswer: the pod answered, and wrongly.
	badAnswer

	noConnection = refusal | silence
)

// retransmit is just under the first retry of a lost SYN. An attempt that took longer met silence.
const retransmit = 900 * time.Millisecond

func (d *Drop) is(shapes shape) bool { return d.shape&shapes != 0 }

func (in *inquiry) shapeOf(r *timeline.Drop) shape {
	slow := r.End-r.Start > retransmit
	surelyProxied := in.Load.Route == recording.Proxied
	mayBeProxied := in.proxied()
	switch {
	case r.Error == recording.DNS, r.Error == recording.TLS, r.Stage == recording.Connecting && surelyProxied:
		return 0 // the trouble is in front of the pods
	case r.Stage == recording.Connecting && r.Error != recording.Timeout && r.Error != recording.Unreachable && !slow:
		return refusal
	case r.Stage == recording.Connecting:
		return silence
	case r.Error == recording.Timeout && mayBeProxied && r.Stage == recording.Waiting:
		return silence | hang
	case r.Error == recording.Timeout:
		return hang
	case slices.Contains(protocolCuts, r.Error):
		return cut
	case r.Error == recording.Truncated, (r.Error == recording.EOF || r.Error == recording.Reset) && !mayBeProxied:
		return cut
	case r.Error == recording.EOF, r.Error == recording.Reset:
		return cut | refusal // a TCP proxy closes when it is refused
	case !mayBeProxied || r.Named:
		return badAnswer
	case statusOf(r) == http.StatusGatewayTimeout:
		return silence | hang | badAnswer
	case statusOf(r) != http.StatusBadGateway && statusOf(r) != http.StatusServiceUnavailable:
		return badAnswer
	case slow:
		return silence | cut | badAnswer
	}
	return noConnection | cut | badAnswer
}

// attempt is when the connection attempt behind a drop met the pod's port.
func (in *inquiry) attempt(d *Drop) timeline.Span {
	const inTransit = 50 * time.Millisecond
	if d.End-d.Start > retransmit {
		return timeline.Span{From: d.Start, To: d.Start + inTransit}.Widen(in.Slack)
	}
	return timeline.Span{From: d.Start, To: d.End}.Widen(in.Slack)
}

// couldNotConnect reports whether the pod's port was in a state that gives this drop.
func (in *inquiry) couldNotConnect(d *Drop, s *suspect) bool {
	states := s.Port(s.Spec.Port, in.attempt(d))
	return d.is(refusal) && states&timeline.Refusing != 0 || d.is(silence) && states&timeline.Silent != 0
}

// wasWorkedOn reports whether a request lasted too long for a refusal, where requests last long enough to tell.
func (in *inquiry) wasWorkedOn(d *Drop) bool {
	const measurable = 20 * time.Millisecond
	return in.usualLatency >= measurable && d.End-d.Start >= max(measurable/2, in.usualLatency/4)
}

// asked weighs what direct requests to the pod got around the time of a bad answer.
func (in *inquiry) asked(d *Drop, s *suspect) strength {
	answers := s.AnswersAround(timeline.Span{From: d.Start, To: d.End}.Widen(in.Slack))
	for _, answer := range answers {
		if answer.Error == d.Error {
			return strong
		}
	}
	switch {
	case d.known != nil:
		return strong
	case len(answers) >= 2 && answers[0].Error == "" && answers[len(answers)-1].Error == "":
		return ruledOut
	}
	return possible
}

// proxied reports whether connections may end at a proxy, and not at the pods.
func (in *inquiry) proxied() bool { return in.Load.Route != recording.Direct }
