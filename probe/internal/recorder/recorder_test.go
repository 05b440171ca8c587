package recorder

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestFileThatFailsOnItsLastWriteIsReported(t *testing.T) {
	t.Parallel()
	r, err := New(recording.Header{}, filepath.Join(t.TempDir(), "run.rec"))
	if err != nil {
		t.Fatal(err)
	}
	if err := r.store.file.Close(); err != nil {
		t.Fatal(err)
	}
	rec, err := r.Finish(0, recording.End{})
	if err != nil {
		t.Fatal(err)
	}
	saysCut := func(f recording.Fact) bool { return f.Note != nil && strings.Contains(f.Note.Text, "on disk is cut") }
	if rec.Cut || !slices.ContainsFunc(rec.Facts, saysCut) {
		t.Errorf("got Cut %t and %+v, want a whole recording with a note about the file", rec.Cut, rec.Facts)
	}
}
