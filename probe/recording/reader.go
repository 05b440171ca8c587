package recording

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Limits on what a file may unpack to, so that a hostile one is refused quickly.
const (
	maxFacts     = 2_000_000
	maxFactBytes = 512 << 20
	// Real facts take several bytes each, and unpack to some tens of times their size.
	freeFacts                = 100_000
	freeBytes, freeFactBytes = 64 << 20, 8 << 20
	maxBytesPerByte          = 200
	// maxName is far over Kubernetes' own limit. Reports repeat a name, and a request's texts, for each drop.
	maxName = 4096
	// Real requests take several bytes each, because their times do not compress.
	maxRequestsPerByte = 4
	freeRequests       = 2_000_000
)

var (
	errCutAtStart   = errors.New("the recording was cut before anything was written: record a new one")
	errOversized    = errors.New("the recording is too large")
	errTooManyFacts = fmt.Errorf("%w (it holds too many facts)", errOversized)
)

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	// These options are valid, so there is no error.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxChunk))
	return decoder
})

// Recording is an open recording. Facts are in memory; requests are read again on each use.
type Recording struct {
	Header Header
	// Facts are in the order of writing, which is not always the order of time.
	Facts []Fact
	// Cut is set when the recording stops before its End.
	Cut bool
	// Length is the time of the last thing in it.
	Length time.Duration

	version int
	source  io.ReaderAt
	chunks  []chunk
}

type chunk struct {
	kind         byte
	offset, size int64
}

// Open opens a recording file. Close it after use.
func Open(path string) (*Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	rec, err := readFile(file)
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rec, nil
}

func readFile(file *os.File) (*Recording, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file: name the file that --record wrote")
	}
	return Read(file, info.Size())
}

// Read checks a whole recording and loads its facts. It keeps source, to read requests from.
func Read(source io.ReaderAt, size int64) (*Recording, error) {
	version, offset, err := readVersion(source)
	if err != nil {
		return nil, err
	}
	r := loader{
		Recording: &Recording{version: version, source: source, Cut: true}, requestsLeft: freeRequests + maxRequestsPerByte*size,
		bytesLeft: freeBytes + maxBytesPerByte*size, mostFacts: min(maxFacts, freeFacts+size),
		factBytesLeft: min(maxFactBytes, freeFactBytes+maxBytesPerByte*size),
	}
	for offset < size {
		next, whole, err := r.chunkAt(offset, size)
		if err == nil && !whole {
			break
		}
		if err == nil {
			err = r.load(next)
		}
		if errors.Is(err, errOversized) {
			return nil, fmt.Errorf("%w: record a new one, of a shorter run", err)
		}
		if err != nil {
			return nil, fmt.Errorf("the recording is damaged at byte %d (%w): copy it again, or record a new one", offset, err)
		}
		offset = next.offset + next.size
	}
	if !r.hasHeader {
		return nil, errCutAtStart
	}
	return r.Recording, nil
}

func readVersion(source io.ReaderAt) (version int, length int64, err error) {
	start := make([]byte, len(magic)+8)
	n, err := source.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, 0, err
	}
	line, _, whole := strings.Cut(string(start[:n]), "\n")
	number, ours := strings.CutPrefix(line, magic)
	version, err = strconv.Atoi(number)
	switch {
	case n == 0:
		return 0, 0, errors.New("the file is empty: make a recording with --record")
	case !whole && n < len(start) && (ours || strings.HasPrefix(magic, line)):
		return 0, 0, errCutAtStart
	case !ours || !whole || err != nil || version < 1:
		return 0, 0, errors.New("not a rollprobe recording: make one with --record")
	case version > Version:
		return 0, 0, fmt.Errorf("the recording has format %d, and this rollprobe reads up to %d: upgrade rollprobe", version, Version)
	}
	return version, int64(len(line) + 1), nil
}

// EachRequest calls yield for every request, in the order in which they finished. Texts are cut to 4 KiB.
func (r *Recording) EachRequest(yield func(Request)) error {
	var buffers unpacker
	for _, c := range r.chunks {
		data, err := buffers.unpack(r.source, c)
		if err == nil {
			err = decodeRequests(r.version, data, yield)
		}
		if err != nil {
			return fmt.Errorf("the recording changed while it was being read: %w", err)
		}
	}
	return nil
}

// Close releases the recording's source, if that needs it.
func (r *Recording) Close() error {
	if closer, ok := r.source.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// unpacker uses its buffers again, so that a pass over a long recording leaves no garbage.
type unpacker struct{ packed, data []byte }

// unpack returns data that holds until the next call.
func (u *unpacker) unpack(source io.ReaderAt, c chunk) (data []byte, err error) {
	u.packed = slices.Grow(u.packed[:0], int(c.size))[:c.size]
	if n, err := source.ReadAt(u.packed, c.offset); n < len(u.packed) {
		return nil, err
	}
	u.data, err = decompressor().DecodeAll(u.packed, u.data[:0])
	return u.data, err
}

// loader is the state of the first pass over a file.
type loader struct {
	*Recording
	buffers   unpacker
	hasHeader bool

	requestsLeft, bytesLeft, mostFacts, factBytesLeft int64
}

func (r *loader) chunkAt(offset, fileSize int64) (c chunk, whole bool, err error) {
	var prefix [chunkPrefix]byte
	if offset+chunkPrefix >= fileSize {
		return c, false, nil
	}
	if _, err := r.source.ReadAt(prefix[:], offset); err != nil {
		return c, false, err
	}
	c = chunk{prefix[0], offset + chunkPrefix, int64(binary.BigEndian.Uint32(prefix[1:]))}
	if c.size > maxChunk {
		return c, false, errors.New("a chunk is too large")
	}
	return c, c.offset+c.size <= fileSize, nil
}

func (r *loader) load(c chunk) error {
	data, err := r.buffers.unpack(r.source, c)
	switch r.bytesLeft -= int64(len(data)); {
	case err != nil:
		return err
	case r.bytesLeft < 0:
		return fmt.Errorf("%w (it unpacks to more than a file of its size can hold)", errOversized)
	case c.kind == headerChunk && !r.hasHeader:
		r.hasHeader = true
		return json.Unmarshal(data, &r.Header)
	case c.kind == factChunk && r.hasHeader:
		return r.loadFacts(data)
	case c.kind == requestChunk && r.hasHeader:
		r.chunks = append(r.chunks, c)
		err := decodeRequests(r.version, data, func(request Request) {
			r.Length = max(r.Length, request.End)
			r.requestsLeft--
		})
		if r.requestsLeft < 0 {
			return fmt.Errorf("%w (it unpacks to more requests than a file of its size can hold)", errOversized)
		}
		return err
	}
	return errors.New("a chunk is out of place")
}

func (r *loader) loadFacts(data []byte) error {
	if r.factBytesLeft -= int64(len(data)); r.factBytesLeft < 0 {
		return errTooManyFacts
	}
	for decoder := json.NewDecoder(bytes.NewReader(data)); decoder.More(); {
		var fact Fact
		switch err := decoder.Decode(&fact); {
		case err != nil:
			return err
		case fact.At < 0 || fact.At > maxTime:
			return errors.New("a fact's time is out of range")
		case fact.Pod != nil && len(fact.Pod.Name) > maxName, fact.Sender != nil && len(fact.Sender.Node) > maxName:
			return errors.New("a name is too long")
		case int64(len(r.Facts)) >= r.mostFacts:
			return errTooManyFacts
		}
		r.Facts = append(r.Facts, fact)
		r.Length = max(r.Length, fact.At)
		r.Cut = r.Cut && fact.End == nil
	}
	return nil
}
