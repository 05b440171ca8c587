package requests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	vegeta "github.com/tsenart/vegeta/v12/lib"
)

func readTargetsFrom(t *testing.T, text string) ([]vegeta.Target, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"targets": text, "body.txt": "hi"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return readTargets(filepath.Join(dir, "targets"), vegeta.Target{Header: http.Header{"X-Tag": {"default"}}})
}

func TestTargetsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	const (
		plain  = "GET http://web/a\n\nPOST http://web/b?c=d\nX-Tag: own: one\n@body.txt\n"
		first  = `{"method":"GET","url":"http://web/a"}`
		second = `{"method":"POST","url":"http://web/b?c=d","header":{"X-Tag":["own: one"]},"body":"aGk="}`
	)
	want := []vegeta.Target{
		{Method: "GET", URL: "http://web/a", Header: http.Header{"X-Tag": {"default"}}},
		{Method: "POST", URL: "http://web/b?c=d", Header: http.Header{"X-Tag": {"own: one"}}, Body: []byte("hi")},
	}
	for name, text := range map[string]string{
		"plain":             plain,
		"Windows":           "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"loose":             "# caf\xe9\n  get\thttp://web/a \n# next\nPOST\u00a0http://web/b?c=d\n  x-tag:own: one\n@ body.txt",
		"JSON lines":        first + "\n\n" + second,
		"JSON with comment": "```json\n# two\n" + first + "\n// next\n" + second + "\n```",
		"JSON list":         "[\n" + first + ",\n" + second + "\n]",
		"JSON over lines":   strings.ReplaceAll(first+second, ",", ",\n\t"),
		"JSON loose":        first + strings.NewReplacer(`["own: one"]`, `"own: one"`, "POST", " post ", "X-Tag", "x-tag").Replace(second),
	} {
		got, err := readTargetsFrom(t, text)
		if diff := cmp.Diff(want, got, cmp.Transformer("fields", func(t vegeta.Target) string { return fmt.Sprint(t) })); err != nil || diff != "" {
			t.Errorf("%s: got error %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestBadTargetsNameTheLineAndNoSecret(t *testing.T) {
	t.Parallel()
	const good = `{"method":"GET","url":"http://web/"}` + "\n"
	for text, want := range map[string]string{
		"# nothing\n":                                   "holds 0 targets",
		"http://web/?SECRET\n":                          "targets:1: ",
		"GET http://web/\nhttp://web/?SECRET\n":         "targets:2: the URL has no method",
		"GET http://web/\n\nGET /?SECRET\n":             "targets:3: the URL cannot be read",
		"GET http://web/ HTTP/1.1\n":                    "nothing after it",
		"GET http://web/\nSECRET\n":                     "'Name: value'",
		"POST http://web/\n@gone.txt\n":                 "gone.txt",
		"POST http://web/\n@body.txt\nA: SECRET\n":      "targets:3: ",
		"GET http://web/caf\xe9\n":                      "targets:1: the line is not UTF-8",
		good + `{"url":"http://web/?SECRET"}`:           "targets:2: the target has no method",
		good + `{"method":"GET","url":SECRET}`:          "targets:2: the JSON cannot be read",
		good + `{"method":"GET","headers":{"A":["b"]}}`: `targets:2: unknown field "headers"`,
		good + `{"method":"PUT","body":"SECRET {}"}`:    "targets:2: the body is not base64",
		good + `{"method":"GET."}`:                      "targets:2: the method cannot be",
		"[" + good:                                      "the JSON cannot be read",
	} {
		if _, err := readTargetsFrom(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}
