package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAReplacedFileKeepsItsModeAndItsLink(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, link := filepath.Join(dir, "page.html"), filepath.Join(dir, "latest.html")
	if err := errors.Join(os.WriteFile(file, []byte("old"), 0o640), os.Symlink(file, link)); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(file)
	if err := Replace(link, []byte("new")); err != nil {
		t.Fatal(err)
	}
	after, _ := os.Stat(file)
	content, _ := os.ReadFile(file)
	if entries, _ := os.ReadDir(dir); string(content) != "new" || after.Mode() != before.Mode() || os.SameFile(before, after) || len(entries) != 2 {
		t.Errorf("got %q with mode %s among %v, want a new file in the old one's place", content, after.Mode(), entries)
	}
}
