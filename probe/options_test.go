package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecordingMayNotOverwriteAnInput(t *testing.T) {
	t.Parallel()
	o := DefaultOptions()
	o.Dir = t.TempDir()
	o.Body, o.Record = "@web", filepath.Join(o.Dir, "web")
	if err := os.WriteFile(o.Record, []byte("body"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(o.Check()), "--record would overwrite web, which the run"; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
