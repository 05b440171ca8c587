package accesslog

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const failedLine = nginxHead + ` 502 157 "-" "-" 10.1.0.12:80` + "\n"

var goodLine = strings.NewReplacer("k3x9-7", "k3x9-9", " 502 ", " 200 ").Replace(failedLine)

func fileWith(t *testing.T, name, content string) *Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return &Source{Path: path}
}

// recordingWith returns a recording in which request 7 was dropped, with the facts of sources added one by one.
func recordingWith(t *testing.T, marker string, sources ...*Source) *recording.Recording {
	t.Helper()
	var file bytes.Buffer
	w := recording.NewWriter(&file, recording.Header{Load: recording.Load{
		Marker: marker, Rate: 1, Targets: []recording.Target{{Method: "GET", URL: "http://web"}},
	}})
	w.Request(recording.Request{Seq: 7, Error: "http-502", Stage: recording.Answered})
	_ = w.Flush()
	rec, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
	for _, source := range sources {
		if err == nil {
			err = AddTo(t.Context(), rec, []*Source{source})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	plain := failedLine + goodLine
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
	const prefix = "[pod/front-1/nginx] 2026-12-29T07:28:43.123456789Z "
	want := recording.AccessLog{Source: "a.log", Format: "nginx", Matched: 2, Upstreams: []recording.Upstream{{Peer: "10.1.0.12", First: 7, Last: 9}}}
	for name, content := range map[string]string{
		"a byte order mark": "\ufeff" + plain,
		"CR":                strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16":            utf16,
		"gzip":              packed(utf16),
		"kubectl":           prefix + failedLine + prefix + goodLine,
		"twice":             plain + plain,
		"a cut line":        plain + strings.TrimSuffix(failedLine, "2:80\n") + ":8",
		"other lines":       "starting \xff\x00\n\n" + strings.ReplaceAll(failedLine, marker, "other") + plain,
		"a huge line":       failedLine + strings.Repeat("x", 2*longestLine) + strings.ReplaceAll(failedLine, "-7", "-8") + goodLine,
	} {
		facts := recordingWith(t, marker, fileWith(t, "a.log", content)).Facts
		if !reflect.DeepEqual(*facts[0].AccessLog, want) || describe(facts) != "10.1.0.12:" {
			t.Errorf("%s: got %+v and %q", name, *facts[0].AccessLog, describe(facts))
		}
	}
	for content, problem := range map[string]string{
		"": "no line of this run", "PK\x03\x04\x00\x00\n": "not text", packed(plain)[:40]: "Not all of it could be read",
	} {
		if got := recordingWith(t, marker, fileWith(t, "a.log", content)).Facts[0].AccessLog; !strings.Contains(got.Problem, problem) {
			t.Errorf("%q: got %+v, want %q", content, got, problem)
		}
	}
	if got := recordingWith(t, "", fileWith(t, "a.log", plain)).Facts[0].AccessLog; got.Matched > 0 || !strings.Contains(got.Problem, "--mark-requests") {
		t.Errorf("with no marker: got %+v", got)
	}
}

func TestNothingCountsTwice(t *testing.T) {
	t.Parallel()
	less := strings.Replace(failedLine, "0.12", "0.13", 1)
	facts := recordingWith(t, marker, fileWith(t, "a.log", less), fileWith(t, "a.log", failedLine+goodLine), fileWith(t, "a.log", less),
		fileWith(t, "copy.log", failedLine)).Facts
	if len(facts) != 3 || facts[0].AccessLog.Matched != 2 || describe(facts) != "10.1.0.12:" {
		t.Errorf("got %d facts with %q, want the fullest reading of each log and one request", len(facts), describe(facts))
	}
}

func TestFinishWaitsForBufferedLines(t *testing.T) {
	t.Parallel()
	source := fileWith(t, "a.log", goodLine+failedLine[:20])
	follower := Follow(t.Context(), []*Source{source}, marker)
	time.AfterFunc(checkEvery+checkEvery/4, func() {
		if file, err := os.OpenFile(source.Path, os.O_APPEND|os.O_WRONLY, 0); err == nil {
			_, _ = file.WriteString(failedLine[20:])
			_ = file.Close()
		}
	})
	if got := describe(follower.Finish(t.Context(), 1, Drops{7: recording.Reading})); got != "10.1.0.12:" {
		t.Errorf("got %q", got)
	}
}

func TestParse(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(fileWith(t, "a.log", "").Path)
	for value, want := range map[string]string{
		"a.log": "a.log", "deploy/front": "deployment/front", "edge/ds/envoy": "edge/daemonset/envoy",
		"b.log": "neither a file nor a workload", "svc/front": "neither a file nor a workload", ".": "is a folder",
	} {
		sources, err := Parse(options.Options{Dir: dir, AccessLogs: []string{value, value}})
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && (len(sources) != 1 || sources[0].Name() != want) {
			t.Errorf("%s: got %v and %v, want %q", value, sources, err, want)
		}
	}
	if _, err := Parse(options.Options{Dir: dir, AccessLogs: []string{"a.log"}, Record: "a.log"}); err == nil {
		t.Error("the recording may overwrite the log")
	}
}
