// Package recorder writes a run's recording as it goes, and counts its requests.
package recorder

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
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
}

// Counts sums up the requests so far.
type Counts struct {
	OK, Dropped, Unsent int
	// NoScript counts the drops for which a FastCGI server had no script.
	NoScript int
	LastDrop time.Time
}

// New starts a recording, which also goes to the file at path unless that is empty.
func New(header recording.Header, path string) (*Recorder, error) {
	r := &Recorder{store: &store{}, done: make(chan struct{})}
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

// CannotWrite adds the way out to an error about the file.
func CannotWrite(err error) error {
	return fmt.Errorf("cannot write the recording (%w): pass --record with a path that can be written", err)
}

// Request records and counts a request.
func (r *Recorder) Request(request recording.Request) {
	r.Writer.Request(request)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case request.Unsent:
		r.counts.Unsent++
	case request.Error == "":
		r.counts.OK++
	default:
		r.counts.Dropped++
		r.counts.LastDrop = time.Now()
		if request.Detail == load.NoSuchScript {
			r.counts.NoScript++
		}
	}
}

// Err returns the error of the first failed write to the file.
func (r *Recorder) Err() error { return r.store.failure() }

// Counts returns the counts so far.
func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Finish writes the End, and opens what was recorded.
func (r *Recorder) Finish(at time.Duration, end recording.End) (*recording.Recording, error) {
	close(r.done)
	_ = r.Flush()
	if err := r.store.failure(); err != nil && end.Abort == "" && end.Stall == "" {
		end = recording.End{Abort: recording.RecordError, Message: err.Error()}
	}
	r.Fact(recording.Fact{At: at, End: &end})
	_ = r.Flush()
	// The write that fails may be that of the End itself.
	if err := r.store.failure(); err != nil && end.Abort != recording.RecordError {
		r.Fact(recording.Fact{At: at, Note: &recording.Note{Text: "The recording on disk is cut: " + err.Error() + "."}})
	}
	if err := r.Flush(); err != nil {
		return nil, err
	}
	return r.store.open()
}
