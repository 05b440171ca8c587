package recording

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// A file is one line, magic and the version, and then chunks. A chunk is a kind byte, a length
// of four bytes, and one checksummed zstd frame. Chunks stand alone, so a cut loses only the last.
const (
	// Version is the format that this package writes. It reads every earlier one too.
	Version = 2

	magic        = "rollprobe recording "
	headerChunk  = 'H' // a Header in JSON
	factChunk    = 'F' // Facts in JSON, one after another
	requestChunk = 'R' // Requests, as in requestEncoder

	chunkPrefix = 5
	flushAt     = 256 << 10
	maxChunk    = 16 << 20
)

var compressor = sync.OnceValue(func() *zstd.Encoder {
	// These options are valid, so there is no error.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(flushAt),
		zstd.WithEncoderLevel(zstd.SpeedFastest))
	return encoder
})

// Writer streams a recording. It is safe for concurrent use.
// After a failed write it writes no more, and Flush returns that error.
type Writer struct {
	mu       sync.Mutex
	out      io.Writer
	facts    []byte
	requests requestEncoder
	scratch  []byte
	err      error
}

// NewWriter writes the header at once. The last fact of a whole recording is an End.
func NewWriter(out io.Writer, header Header) *Writer {
	w := &Writer{out: out}
	data, err := json.Marshal(header)
	if w.err = err; err == nil {
		_, w.err = fmt.Fprintf(out, "%s%d\n", magic, Version)
	}
	w.writeChunk(headerChunk, data)
	return w
}

// Fact adds a fact.
func (w *Writer) Fact(fact Fact) {
	data, _ := json.Marshal(fact) // a Fact holds nothing that JSON cannot
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.facts = append(w.facts, data...); len(w.facts) >= flushAt {
		w.flush()
	}
}

// Request adds a finished request.
func (w *Writer) Request(request Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.requests.add(request); len(w.requests.data) >= flushAt {
		w.flush()
	}
}

// Flush writes out what has been added.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush()
	return w.err
}

func (w *Writer) flush() {
	// Requests go first, so that a file with its End has every request.
	w.writeChunk(requestChunk, w.requests.data)
	w.writeChunk(factChunk, w.facts)
	w.requests = requestEncoder{data: w.requests.data[:0]}
	w.facts = w.facts[:0]
}

func (w *Writer) writeChunk(kind byte, data []byte) {
	if w.err != nil || len(data) == 0 {
		return
	}
	w.scratch = compressor().EncodeAll(data, append(w.scratch[:0], kind, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(w.scratch[1:], uint32(len(w.scratch)-chunkPrefix))
	_, w.err = w.out.Write(w.scratch)
}

// A request is a row of varints. Seq and Due are differences from the row before. A string is
// its index among the chunk's strings, followed by its length and bytes when it is new.
// Since version 2, a row with an error ends with Port and Author.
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
	if r.Error != "" {
		e.data = binary.AppendVarint(e.data, int64(r.Port))
		e.addString(r.Author)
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

func decodeRequests(version int, data []byte, yield func(Request)) error {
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
		if r.Port, r.Author = 0, ""; version >= 2 && r.Error != "" {
			r.Port, r.Author = int(d.number()), d.string()
		}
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
