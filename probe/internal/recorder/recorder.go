// Package recorder writes a run's recording as it goes, and counts its requests.
package recorder

import (
	"bytes"
	"fmt"
	"io"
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

func CannotWrite(err error) error {
	return fmt.Errorf("cannot write the recording (%w): pass --record with a path that can be written", err)
}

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

func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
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

// spillAt is how much of a recording is held in memory.
const spillAt = 1 << 20

// store keeps a recording for the report, and copies it to the user's file for as long as it can.
// The report does not read that file, which may be a pipe, or be replaced during the run.
type store struct {
	mu      sync.Mutex
	kept    spool
	file    io.WriteCloser
	fileErr error
}

func (s *store) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil && s.fileErr == nil {
		_, s.fileErr = s.file.Write(p)
	}
	s.kept.add(p)
	return len(p), nil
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
	rec, err := recording.Read(&s.kept, s.kept.spilled+int64(len(s.kept.tail)))
	if err != nil {
		_ = s.kept.Close()
	}
	return rec, err
}

// spool keeps bytes in a temporary file. The latest ones are in memory, and all later ones if the file fails.
type spool struct {
	// dir is the temporary file's folder. Empty means the system's default.
	dir     string
	temp    *os.File
	spilled int64
	tail    []byte
	// failed is set once the file could not be made or written, and unlinked once it has no name.
	failed, unlinked bool
}

func (s *spool) add(p []byte) {
	if s.tail = append(s.tail, p...); len(s.tail) >= spillAt && !s.failed {
		s.failed = s.spill() != nil
	}
}

func (s *spool) spill() (err error) {
	if s.temp == nil {
		if s.temp, err = os.CreateTemp(s.dir, "rollprobe-"); err != nil {
			return err
		}
		// With no name, it is gone even after SIGKILL. Windows allows this only once it is closed.
		s.unlinked = os.Remove(s.temp.Name()) == nil
	}
	if _, err := s.temp.Write(s.tail); err != nil {
		return err
	}
	s.spilled, s.tail = s.spilled+int64(len(s.tail)), s.tail[:0]
	return nil
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < s.spilled {
		if n, err = s.temp.ReadAt(p[:min(int64(len(p)), s.spilled-offset)], offset); err != nil || n == len(p) {
			return n, err
		}
	}
	more, err := bytes.NewReader(s.tail).ReadAt(p[n:], offset+int64(n)-s.spilled)
	return n + more, err
}

func (s *spool) Close() error {
	if s.temp == nil {
		return nil
	}
	err := s.temp.Close()
	if err == nil && !s.unlinked {
		err = os.Remove(s.temp.Name())
	}
	return err
}
