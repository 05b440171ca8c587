package recording

import (
	"encoding/binary"
	"errors"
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

var errBadRequest = errors.New("a request cannot be decoded")

type requestDecoder struct {
	data    []byte
	at      int
	strings []string
	bad     bool
}

func decodeRequests(data []byte, yield func(Request)) error {
	d := requestDecoder{data: data, strings: []string{""}}
	var r Request
	for d.at < len(data) {
		r.Seq += uint64(d.number())
		r.Due += d.duration(time.Microsecond)
		r.Start = r.Due + d.duration(time.Microsecond)
		r.End = r.Start + d.duration(time.Microsecond)
		r.ConnectionAge = d.duration(time.Millisecond)
		flags := d.number()
		r.Lane, r.Stage = Lane(flags&flagReuseLane), Stage(flags>>stageShift&3)
		r.Reused, r.Unsent, r.StaleNAT = flags&flagReused != 0, flags&flagUnsent != 0, flags&flagStaleNAT != 0
		r.Status, r.BytesIn, r.BytesOut = int(d.number()), uint64(d.number()), uint64(d.number())
		r.Target, r.Source = int(d.number()), int(d.number())
		r.Error, r.Detail, r.Pod, r.Peer = d.string(), d.string(), d.string(), d.string()
		if d.bad || r.Due < 0 || r.Start < r.Due || r.End < r.Start || r.End > maxTime || r.Target < 0 || r.Source < 0 {
			return errBadRequest
		}
		yield(r)
	}
	return nil
}

func (d *requestDecoder) number() int64 {
	// Most numbers take one byte.
	if d.at < len(d.data) && d.data[d.at] < 0x80 {
		zigzag := int64(d.data[d.at])
		d.at++
		return zigzag>>1 ^ -(zigzag & 1)
	}
	number, size := binary.Varint(d.data[d.at:])
	if size <= 0 {
		d.bad = true
		return 0
	}
	d.at += size
	return number
}

func (d *requestDecoder) duration(unit time.Duration) time.Duration {
	number := d.number()
	if time.Duration(number).Abs() > maxTime/unit {
		d.bad = true
	}
	return time.Duration(number) * unit
}

func (d *requestDecoder) string() string {
	index := d.number()
	if index == int64(len(d.strings)) {
		if size := d.number(); size >= 0 && size <= int64(len(d.data)-d.at) {
			d.strings = append(d.strings, string(d.data[d.at:][:min(size, maxName)]))
			d.at += int(size)
		}
	}
	if index < 0 || index >= int64(len(d.strings)) {
		d.bad = true
		return ""
	}
	return d.strings[index]
}
