package recording

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A file is one line, magic and the version, and then chunks. A chunk is a kind byte, a length
// of four bytes, and one checksummed zstd frame. Chunks stand alone, so a cut loses only the last.
const (
	// Version is the format that this package writes. It reads every earlier one too.
	Version = 1

	magic        = "rollprobe recording "
	headerChunk  = 'H' // a Header in JSON
	factChunk    = 'F' // Facts in JSON, one after another
	requestChunk = 'R' // Requests, as in codec.go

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
