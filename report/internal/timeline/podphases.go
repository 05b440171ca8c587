package timeline

import "time"

// The phases of a pod, in order.
const (
	Starting  = "starting"
	JustReady = "just-ready"
	Serving   = "serving"
	PreStop   = "pre-stop"
	Shutdown  = "shutdown"
	Exited    = "exited"
)

var PodPhases = []string{Starting, JustReady, Serving, PreStop, Shutdown, Exited}

const justReadyFor = 5 * time.Second

// Life divides the pod's life into its phases. Some may be empty, and those that it did not reach start at Never.
func (p *Pod) Life() []Phase {
	starts, life := p.phaseStarts(), make([]Phase, len(PodPhases))
	for i, name := range PodPhases {
		life[i] = Phase{name, Span{starts[i], starts[i+1]}}
	}
	return life
}

// phaseStarts returns the start of each of PodPhases, and then Never.
func (p *Pod) phaseStarts() [7]time.Duration {
	routed, serving := p.FirstRouted.To, p.FirstRouted.To
	if p.New {
		serving += justReadyFor
		if p.Checked {
			serving = max(serving, p.Accepting.To)
		}
	}
	starts := [...]time.Duration{p.Created, routed, serving, p.Deleted.To, p.SignalAt, p.Exited.To, Never}
	for i := len(starts) - 2; i >= 0; i-- {
		starts[i] = min(starts[i], starts[i+1])
	}
	return starts
}

func (p *Pod) PhaseAt(t time.Duration) string {
	starts := p.phaseStarts()
	for i, name := range PodPhases {
		if t < starts[i+1] {
			return name
		}
	}
	return Exited
}
