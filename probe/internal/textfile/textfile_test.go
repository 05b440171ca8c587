package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEncodingsAndLineEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, saved := range []string{
		"aé\n", "\ufeffaé\r\n", "aé\r", "aé\r\n\x1a",
		"\xff\xfea\x00\xe9\x00\r\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n",
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path, 100); string(got) != "aé\n" || err != nil {
			t.Errorf("%q: got %q, %v, want %q", saved, got, err, "aé\n")
		}
	}
	for file, want := range map[string]string{path: "over the limit", path + "-gone": "does not exist"} {
		if _, err := Read(file, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
