package watch

import (
	"strings"
	"testing"
	"time"
)

func TestFindUndo(t *testing.T) {
	start := time.Now()
	// Each template is an image and the rest of it. Those after | came since the start.
	for history, want := range map[string]string{
		"1a |":             "",
		"1a | 1b":          "",
		"1a | 1b 1a":       "template",
		"1a | 2a 1a":       "template",
		"1a | 2b 1b":       "image 1",
		"1a | 2a 3a":       "",
		"1a | 1b 1c":       "",
		"1a | 2a 1a 2a":    "",
		"1a 2a | 1a":       "",
		"1a 2a | 3a 2a":    "template",
		"1a | 1b 2b 2c 1a": "template",
	} {
		var templates []template
		since := start.Add(-time.Second)
		for word := range strings.FieldsSeq(history) {
			if word == "|" {
				since = start
			} else {
				templates = append(templates, template{since: since, content: word, images: map[string]string{"app": word[:1]}})
			}
		}
		var got string
		if undo := findUndo(templates, start); undo != nil && undo.Image != "" {
			got = "image " + undo.Image
		} else if undo != nil {
			got = "template"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", history, got, want)
		}
	}
}
