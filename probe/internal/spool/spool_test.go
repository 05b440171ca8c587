package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestSpoolKeepsEveryByteWhateverBecomesOfItsFile(t *testing.T) {
	t.Parallel()
	want := make([]byte, 7*spillAt/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	for name, test := range map[string]struct {
		folder         string
		fills, bounded bool
	}{
		"a file":         {bounded: true},
		"no folder":      {folder: "missing"},
		"the disk fills": {fills: true},
	} {
		dir := t.TempDir()
		s := &Spool{dir: filepath.Join(dir, test.folder)}
		for part := range slices.Chunk(want, 70_001) {
			if _, _ = s.Write(part); test.fills && s.spilled > 0 {
				s.temp, test.fills = readOnlyCopy(t, s.temp, want[:s.spilled]), false
			}
		}
		got, err := io.ReadAll(io.NewSectionReader(s, 0, int64(len(want))+1))
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %d bytes and %v, want the %d that were added", name, len(got), err, len(want))
		}
		if (len(s.tail) < spillAt) != test.bounded {
			t.Errorf("%s: got %d bytes in memory, want bounded to be %t", name, len(s.tail), test.bounded)
		}
		err = s.Close()
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s: got %v and the files %v, want none", name, err, left)
		}
	}
}

// readOnlyCopy takes the place of a file that holds content.
func readOnlyCopy(t *testing.T, file *os.File, content []byte) *os.File {
	t.Helper()
	_, _ = file.Close(), os.Remove(file.Name())
	path := filepath.Join(t.TempDir(), "full")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}
