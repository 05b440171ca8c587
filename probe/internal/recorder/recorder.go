// Package recorder writes a run's recording as it goes, and counts its requests.
package recorder

import (
	"fmt"
	"io"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/spool"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// flushEvery limits how much of a recording is lost to SIGKILL.
const flushEvery = 250 * time.Millisecond

// Recorder is safe for use from several goroutines.
type Recorder struct {
	*recording.Writer
	store *store
	done  chan struct{}

	mu     sync.Mutex
	counts Counts
	drops  map[uint64]recording.Stage

	observer atomic.Pointer[Observer]
}

// Observer is shown what is recorded, from several goroutines. It must not block.
type Observer interface {
	Request(recording.Request)
	Fact(recording.Fact)
}

// Observe shows o all that is recorded from now on. There is one observer at most.
func (r *Recorder) Observe(o Observer) { r.observer.Store(&o) }

func (r *Recorder) Fact(fact recording.Fact) {
	r.Writer.Fact(fact)
	if o := r.observer.Load(); o != nil {
		(*o).Fact(fact)
	}
}

type Counts struct {
	OK, Dropped, Unsent int
	// NoScript counts the drops for which a FastCGI server had no script.
	NoScript int
	LastDrop time.Time
}

// New starts a recording, which also goes to the file at path unless that is empty.
func New(header recording.Header, path string) (*Recorder, error) {
	r := &Recorder{store: &store{}, done: make(chan struct{}), drops: map[uint64]recording.Stage{}}
	if path != "" {
		file, err := os.Create(path)
		if err != nil {
			return nil, CannotWrite(err)
		}
		r.store.file = file
	}
	r.Writer = recording.NewWriter(r.store, header)
	go func() {
		for ticks := time.Tick(flushEvery); ; {
			select {
			case <-ticks:
				_ = r.Flush() // the store never fails, and keeps the file's error for Finish
			case <-r.done:
				return
			}
		}
	}()
	return r, nil
}

func CannotWrite(err error) error {
	return fmt.Errorf("cannot write the recording (%w): pass --record with a path that can be written", err)
}

func (r *Recorder) Request(request recording.Request) {
	r.Writer.Request(request)
	if o := r.observer.Load(); o != nil {
		(*o).Request(request)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case request.Unsent:
		r.counts.Unsent++
	case request.Error == "":
		r.counts.OK++
	default:
		r.counts.Dropped++
		r.drops[request.Seq] = request.Stage
		r.counts.LastDrop = time.Now()
		if request.Detail == load.NoSuchScript {
			r.counts.NoScript++
		}
	}
}

func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Drops says how far each dropped request got, by its number.
func (r *Recorder) Drops() map[uint64]recording.Stage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.drops)
}

// Finish writes the End, and opens what was recorded.
func (r *Recorder) Finish(at time.Duration, end recording.End) (*recording.Recording, error) {
	close(r.done)
	_ = r.Flush()
	if err := r.Err(); err != nil && end.Abort == "" && end.Stall == "" {
		end = recording.End{Abort: recording.RecordError, Message: err.Error()}
	}
	r.Fact(recording.Fact{At: at, End: &end})
	_ = r.Flush()
	// The write that fails may be that of the End itself.
	if err := r.Err(); err != nil && end.Abort != recording.RecordError {
		r.Fact(recording.Fact{At: at, Note: &recording.Note{Text: "The recording on disk is cut: " + err.Error() + "."}})
	}
	if err := r.Flush(); err != nil {
		return nil, err
	}
	return r.store.open()
}

// store keeps a recording for the report, and copies it to the user's file for as long as it can.
// The report does not read that file, which may be a pipe, or be replaced during the run.
type store struct {
	mu      sync.Mutex
	kept    spool.Spool
	file    io.WriteCloser
	fileErr error
}

func (s *store) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil && s.fileErr == nil {
		_, s.fileErr = s.file.Write(p)
	}
	return s.kept.Write(p)
}

// Err returns the error of the first failed write to the file.
func (r *Recorder) Err() error {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.store.fileErr
}

func (s *store) open() (*recording.Recording, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close() // a reader reports a file whose end is missing
	}
	rec, err := recording.Read(&s.kept, s.kept.Size())
	if err != nil {
		_ = s.kept.Close()
	}
	return rec, err
}
