package objects

import (
	"strings"
	"testing"
)

func TestNoDocumentIsLostInSilence(t *testing.T) {
	for text, want := range map[string]string{
		"%YAML 1.1\n--- {a: 1}\n":            "",
		"a: 1\n":                             "",
		"# why\n---\na: 1\n---\n# no more\n": "",
		"a: |\n  ---\n  b\n":                 "",
		"a: 1\n---\nb: 2\n":                  "several documents",
		"{\"a\": 1}\n{\"b\": 2}\n":           "several documents",
		"a: 1\n...\nb: 2\n":                  "several documents",
	} {
		patch, err := ParsePatch([]byte(text))
		if want == "" && (err != nil || patch.(map[string]any)["a"] == nil) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %v and %v, want %q", text, patch, err, want)
		}
	}
	const object = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}` + "\n"
	if objects, err := decodeManifests([]byte(object + object)); err == nil {
		t.Errorf("two joined objects give %d, and no error", len(objects))
	}
}
