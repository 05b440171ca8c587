package scenarios

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAReplacedFileKeepsItsModeAndItsLink(t *testing.T) {
	t.Parallel()
	dir := saveFiles(t, "page.html", "old")
	file, link := filepath.Join(dir, "page.html"), filepath.Join(dir, "latest.html")
	if err := os.Symlink(file, link); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(file)
	if err := replaceFile(link, []byte("new")); err != nil {
		t.Fatal(err)
	}
	after, _ := os.Stat(file)
	content, _ := os.ReadFile(file)
	if entries, _ := os.ReadDir(dir); string(content) != "new" || after.Mode() != before.Mode() || os.SameFile(before, after) || len(entries) != 2 {
		t.Errorf("got %q with mode %s among %v, want a new file in the old one's place", content, after.Mode(), entries)
	}
}
