package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Drop is a dropped request. It has the fields of a recording.Request, in a third of the memory.
type Drop struct {
	Seq                            uint64
	Due, Start, End, ConnectionAge time.Duration
	*Outcome
}

func (d *Drop) Span() Span { return Span{d.Start, d.End} }

func (d *Drop) Took() time.Duration { return d.End - d.Start }

// OnHeldWebSocket reports whether d is the end of a WebSocket that the load was keeping open.
func (d *Drop) OnHeldWebSocket() bool { return d.Reused && strings.HasPrefix(d.Error, "ws-") }

// Outcome is the part of a drop that many have in common. They share it, so it must not be changed.
type Outcome struct {
	Error, Detail    string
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

func (l *dropList) add(r *recording.Request, reached *Pod) {
	const blockSize, mostOutcomes = 8192, 1 << 16
	key := Outcome{r.Error, r.Detail, r.Status, r.Source, r.Lane, r.Stage, r.Reused, r.StaleNAT, r.Pod != "", reached}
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
	l.last = append(l.last, Drop{r.Seq, r.Due, r.Start, r.End, r.ConnectionAge, outcome})
}

func (l *dropList) inOrderOfSending() []Drop {
	drops := slices.Concat(append(l.full, l.last)...)
	slices.SortFunc(drops, func(a, b Drop) int {
		if order := cmp.Compare(a.Start, b.Start); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), strings.Compare(a.Error, b.Error))
	})
	return drops
}
