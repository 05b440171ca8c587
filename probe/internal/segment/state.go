package segment

import (
	"maps"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// state is the latest fact about each thing that still exists.
type state struct {
	status    *recording.Status
	pods      map[string]*podState
	endpoints map[string]*recording.Endpoint
	// lastStop is the latest Killing event, as that pod may have left stale NAT entries.
	lastStop *recording.Fact
	// permanent are the few facts that go into every segment.
	permanent []recording.Fact
}

type podState struct {
	state  recording.Pod
	checks map[int]recording.Fact
}

func (s *state) apply(fact recording.Fact) {
	switch {
	case fact.Status != nil:
		s.status = fact.Status
	case fact.Pod != nil:
		s.applyPod(*fact.Pod)
	case fact.Endpoint != nil && fact.Endpoint.Serving:
		s.endpoints[fact.Endpoint.Pod] = fact.Endpoint
	case fact.Endpoint != nil:
		delete(s.endpoints, fact.Endpoint.Pod)
	case fact.Check != nil && !fact.Check.Asked:
		if pod := s.pods[fact.Check.Pod]; pod != nil && fact.At >= pod.checks[fact.Check.Port].At {
			pod.checks[fact.Check.Port] = fact
		}
	case fact.Event != nil && fact.Event.Reason == "Killing":
		if s.lastStop == nil || fact.At-fact.Event.Age > s.lastStop.At-s.lastStop.Event.Age {
			s.lastStop = &fact
		}
	case fact.Note != nil, fact.Sender != nil, fact.Counters != nil:
		s.permanent = append(s.permanent, fact)
	}
}

func (s *state) applyPod(state recording.Pod) {
	pod := s.pods[state.UID]
	switch {
	case state.Gone:
		delete(s.pods, state.UID)
	case pod == nil:
		s.pods[state.UID] = &podState{state, map[int]recording.Fact{}}
	default:
		state.Spec = pod.state.Spec // only a pod's first fact has it
		pod.state = state
	}
}

// facts returns the state as the initial facts of a watch that starts at a time.
func (s *state) facts(at time.Duration) []recording.Fact {
	facts := slices.Clone(s.permanent)
	if s.status != nil {
		facts = append(facts, recording.Fact{Status: s.status})
	}
	for _, pod := range s.pods {
		facts = slices.AppendSeq(append(facts, recording.Fact{Pod: new(pod.state)}), maps.Values(pod.checks))
	}
	for _, endpoint := range s.endpoints {
		facts = append(facts, recording.Fact{Endpoint: endpoint})
	}
	if s.lastStop != nil {
		stop := *s.lastStop.Event
		if stop.Pod, stop.Age = "", stop.Age+at-s.lastStop.At; stop.Age <= watch.NATMemory {
			facts = append(facts, recording.Fact{Event: &stop})
		}
	}
	for i := range facts {
		facts[i].At, facts[i].Initial = at, true
	}
	return facts
}
