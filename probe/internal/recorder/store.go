package recorder

import (
	"bytes"
	"io"
	"os"
	"sync"

	"github.com/rollprobe/rollprobe/probe/recording"
)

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

func (s *store) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fileErr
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
