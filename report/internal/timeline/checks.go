package timeline

import (
	"slices"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// PortState is a set of states that a port may have been in.
type PortState uint8

// The states of a port. Silent means that nothing answers, as the pod's network is not yet set up or already removed.
const (
	Open PortState = 1 << iota
	Refusing
	Silent
	AnyState = Open | Refusing | Silent
)

// Check is one direct connection or request to a pod. Its Span lasts until the outcome was decided.
type Check struct {
	Span
	Error string
}

func (c Check) state() PortState {
	switch c.Error {
	case "":
		return Open
	case recording.Refused, recording.Reset:
		return Refusing
	}
	return Silent
}

func (p *Pod) addCheck(at time.Duration, fact recording.Check) {
	check := Check{Span{at, at + min(max(0, fact.Took), time.Hour)}, fact.Error}
	switch {
	case fact.Asked:
		p.Answers = append(p.Answers, check)
		return
	case check.state() == Silent:
		check.To = at // its first packet already went unanswered
	case at > p.Exited.To && check.state() == Open:
		return // another pod has the address by now
	default:
		p.Checked = p.Checked || fact.Port == p.Spec.Port
	}
	p.connects[fact.Port] = append(p.connects[fact.Port], check)
}

// Port says what states a port may have been in during a span, from the checks in and around it.
func (p *Pod) Port(port int, during Span) PortState {
	checks := p.served
	if port != p.Spec.Port {
		checks = p.connects[port]
	}
	if !p.Checked || len(checks) == 0 {
		return AnyState
	}
	var states PortState
	first := sort.Search(len(checks), func(i int) bool { return checks[i].To > during.From }) - 1
	if first < 0 && checks[0].state() != Silent {
		states = Refusing | checks[0].state() // a pod has a network before it has a listener
	}
	i := max(0, first)
	for ; i < len(checks); i++ {
		if states |= checks[i].state(); checks[i].From >= during.To {
			break
		}
	}
	if i == len(checks) && p.Deleted.From <= during.To {
		states |= Silent
	}
	if states&Open != 0 && states&Silent != 0 {
		states |= Refusing // a port refuses between being open and being silent
	}
	return states
}

// MayAccept reports whether the pod's serving port may have been open during a span.
func (p *Pod) MayAccept(during Span) bool { return p.Port(p.Spec.Port, during)&Open != 0 }

// NeverListened reports whether checks reached the pod, and never found its serving port open.
func (p *Pod) NeverListened() bool { return p.Checked && !p.Accepting.Happened() }

// EverOpen reports whether a check ever found a container's first port open.
func (p *Pod) EverOpen(container recording.ContainerSpec) bool {
	return len(container.Ports) > 0 && slices.ContainsFunc(p.connects[container.Ports[0]], func(c Check) bool { return c.state() == Open })
}

func (p *Pod) findAccepting() {
	from := p.Created
	for _, check := range p.served {
		if check.state() == Open {
			p.Accepting = Span{min(from, check.To), check.To}
			return
		}
		from = check.From
	}
}

// findStop dates the stop from the last successful check, as an earlier failure may be only a lost packet.
func (p *Pod) findStop() {
	p.Stopped = Span{p.Deleted.From, p.Exited.To}
	if !p.Checked {
		return
	}
	checks := p.served
	closed := len(checks)
	for closed > 0 && checks[closed-1].state() != Open {
		closed--
	}
	if closed > 0 {
		p.Stopped.From = max(p.Stopped.From, checks[closed-1].From)
	}
	for _, check := range checks[closed:] {
		if check.To < p.Stopped.From {
			continue
		}
		p.Stopped.To = min(p.Stopped.To, check.To)
		if check.state() == Silent && p.Exited.Happened() {
			p.Exited.To = min(p.Exited.To, max(check.From, p.Deleted.To))
		}
	}
	p.Stopped.From = min(p.Stopped.From, p.Stopped.To)
}

// AnswersAround returns the direct requests made during a span, and the nearest one on each side if it is close.
func (p *Pod) AnswersAround(during Span) []Check {
	const reach = 400 * time.Millisecond
	from := sort.Search(len(p.Answers), func(i int) bool { return p.Answers[i].From >= during.From })
	to := sort.Search(len(p.Answers), func(i int) bool { return p.Answers[i].From > during.To })
	if from > 0 && p.Answers[from-1].To > during.From-reach {
		from--
	}
	if to < len(p.Answers) && p.Answers[to].From < during.To+reach {
		to++
	}
	return p.Answers[from:max(from, to)]
}

// Tried reports whether any direct connection to the pod was attempted.
func (p *Pod) Tried() bool { return len(p.connects) > 0 }

// ServiceFailed reports whether the witness checked the Service during a span, and whether any of those checks failed.
func (r *Run) ServiceFailed(during Span) (failed, checked bool) {
	checks := r.ServiceChecks
	i := sort.Search(len(checks), func(i int) bool { return checks[i].From >= during.From })
	// Only changes are sure to be recorded, so a check before the span and one after it stand for those in between.
	checked = i > 0 && i < len(checks)
	for i = max(0, i-1); i < len(checks) && !failed; i++ {
		if failed = checks[i].Error != ""; checks[i].From > during.To {
			break
		}
	}
	return failed, checked
}

// Asked counts the direct requests to the pod that began during a span: the good ones, and those that failed.
func (p *Pod) Asked(during Span) (good, bad int) {
	for _, answer := range p.Answers[sort.Search(len(p.Answers), func(i int) bool { return p.Answers[i].From >= during.From }):] {
		switch {
		case answer.From > during.To:
			return good, bad
		case answer.Error == "":
			good++
		default:
			bad++
		}
	}
	return good, bad
}
