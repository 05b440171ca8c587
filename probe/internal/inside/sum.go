package inside

import (
	"math"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// fewestAnswers is how many answers are needed to say that none came from a pod, as their count is uncertain by a few.
const fewestAnswers = 20

// Sum is a summary of the readings.
type Sum struct {
	recording.Counters
	// length is the time read under load, and fromProbes the fewest segments that the kubelet's probes sent in it.
	length     time.Duration
	fromProbes float64
}

func (s *Sum) addProbe(probe *recording.Probe) {
	if probe == nil || probe.Kind == "exec" {
		return
	}
	// A handshake is two segments in, and a request one more. The close is left out, as it may be a reset.
	least, usual := 3.0, 5.0
	if probe.Kind == "tcp" {
		least, usual = 2, 3
	}
	s.Probes += usual / probe.Period.Seconds()
	s.fromProbes += least * max(0, math.Floor(s.length.Seconds()/probe.Period.Seconds()-0.5))
}

// Flat reports whether the load has made no difference to any pod so far. A proxy may pack several requests
// into one segment, or send these pods only a share, so a twentieth of a segment for each answer is a difference.
func (s Sum) Flat() bool {
	if s.Read < s.Pods || len(s.Load) == 0 {
		return false
	}
	median := slices.Sorted(slices.Values(s.Load))[(len(s.Load)-1)/2]
	return median-s.RestHigh() < s.Answers/20
}

// Missed reports whether the pods also received too little for the answers to be theirs. A request that reaches a pod is
// at least one segment, and other traffic only adds to the count, so this never holds for a busy pod.
func (s Sum) Missed() bool {
	if !s.Flat() {
		return false
	}
	var segments float64
	for _, rate := range s.Load {
		segments += rate * s.length.Seconds() / float64(len(s.Load))
	}
	answers := s.Answers * s.length.Seconds()
	return answers >= fewestAnswers && segments-s.fromProbes < answers/2
}
