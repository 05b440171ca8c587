package probe

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// flushEvery is how much of a run a SIGKILL can cost.
const flushEvery = 250 * time.Millisecond

// recorder writes a run's recording, and keeps count for the decisions made during it.
type recorder struct {
	*recording.Writer
	store *store
	done  chan struct{}

	mu     sync.Mutex
	counts counts
}

type counts struct {
	ok, dropped, unsent int
	// noScript counts the drops for which a FastCGI server had no script.
	noScript int
	lastDrop time.Time
}

func newRecorder(header recording.Header, path string) (*recorder, error) {
	r := &recorder{store: &store{}, done: make(chan struct{})}
	if path != "" {
		file, err := os.Create(path)
		if err != nil {
			return nil, cannotRecord(err)
		}
		r.store.file = file
	}
	r.Writer = recording.NewWriter(r.store, header)
	go func() {
		for ticks := time.Tick(flushEvery); ; {
			select {
			case <-ticks:
				_ = r.Flush() // the store takes every write, and keeps the file's error for finish
			case <-r.done:
				return
			}
		}
	}()
	return r, nil
}

func cannotRecord(err error) error {
	return fmt.Errorf("cannot write the recording (%w): pass --record with a path that can be written", err)
}

func (r *recorder) Request(request recording.Request) {
	r.Writer.Request(request)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case request.Unsent:
		r.counts.unsent++
	case request.Error == "":
		r.counts.ok++
	default:
		r.counts.dropped++
		r.counts.lastDrop = time.Now()
		if request.Detail == load.NoSuchScript {
			r.counts.noScript++
		}
	}
}

func (r *recorder) count() counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// finish writes the End, and opens what was recorded.
func (r *recorder) finish(at time.Duration, end recording.End) (*recording.Recording, error) {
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
