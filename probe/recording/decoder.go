package recording

import (
	"encoding/binary"
	"errors"
	"time"
)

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
