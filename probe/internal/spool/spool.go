// Package spool keeps what grows with a run's length out of memory.
package spool

import (
	"bytes"
	"os"
)

// spillAt is how much is held in memory.
const spillAt = 1 << 20

// Spool keeps bytes in a temporary file. The latest ones are in memory, and all later ones if the file fails.
type Spool struct {
	// dir is the temporary file's folder. Empty means the system's default.
	dir     string
	temp    *os.File
	spilled int64
	tail    []byte
	// failed is set once the file could not be made or written, and unlinked once it has no name.
	failed, unlinked bool
}

// Write never fails.
func (s *Spool) Write(p []byte) (int, error) {
	if s.tail = append(s.tail, p...); len(s.tail) >= spillAt && !s.failed {
		s.failed = s.spill() != nil
	}
	return len(p), nil
}

func (s *Spool) Size() int64 { return s.spilled + int64(len(s.tail)) }

func (s *Spool) spill() (err error) {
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

func (s *Spool) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < s.spilled {
		if n, err = s.temp.ReadAt(p[:min(int64(len(p)), s.spilled-offset)], offset); err != nil || n == len(p) {
			return n, err
		}
	}
	more, err := bytes.NewReader(s.tail).ReadAt(p[n:], offset+int64(n)-s.spilled)
	return n + more, err
}

func (s *Spool) Close() error {
	if s.temp == nil {
		return nil
	}
	err := s.temp.Close()
	if err == nil && !s.unlinked {
		err = os.Remove(s.temp.Name())
	}
	return err
}
