package recording

import (
	"encoding/binary"
	"time"
)

// A request is a row of varints. Seq and Due are differences from the row before. A string is
// its index among the chunk's strings, followed by its length and bytes when it is new.
const (
	flagReuseLane = 1 << iota
	flagReused
	flagUnsent
	flagStaleNAT
	stageShift = iota

	// maxTime keeps sums of times far from overflow.
	maxTime = 10 * 365 * 24 * time.Hour
)

type requestEncoder struct {
	data    []byte
	strings map[string]int64
	seq     uint64
	due     int64
}

func (e *requestEncoder) add(r Request) {
	due, start, end := r.Due.Microseconds(), r.Start.Microseconds(), r.End.Microseconds()
	flags := int64(r.Stage)<<stageShift | bit(r.Lane == ReuseLane, flagReuseLane) | bit(r.Reused, flagReused) |
		bit(r.Unsent, flagUnsent) | bit(r.StaleNAT, flagStaleNAT)
	for _, number := range [...]int64{
		int64(r.Seq - e.seq), due - e.due, start - due, end - start, r.ConnectionAge.Milliseconds(), flags,
		int64(r.Status), int64(r.BytesIn), int64(r.BytesOut), int64(r.Target), int64(r.Source),
	} {
		e.data = binary.AppendVarint(e.data, number)
	}
	e.seq, e.due = r.Seq, due
	for _, text := range [...]string{r.Error, r.Detail, r.Pod, r.Peer} {
		e.addString(text)
	}
}

func (e *requestEncoder) addString(text string) {
	index, known := e.strings[text]
	if known || text == "" {
		e.data = binary.AppendVarint(e.data, index)
		return
	}
	if e.strings == nil {
		e.strings = map[string]int64{}
	}
	index = int64(len(e.strings) + 1)
	e.strings[text] = index
	e.data = binary.AppendVarint(e.data, index)
	e.data = binary.AppendVarint(e.data, int64(len(text)))
	e.data = append(e.data, text...)
}

func bit(set bool, flag int64) int64 {
	if set {
		return flag
	}
	return 0
}
