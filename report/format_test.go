package report_test

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/clipperhouse/displaywidth"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func fakeReport(t *testing.T, run fakerun.Run) *report.Report {
	t.Helper()
	result, err := report.Analyze(run.Record(t))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func plainCase(name string, runs ...*report.Report) report.Case {
	return report.NewCase(name, runs, report.Expectation{}, nil)
}

func outputOf(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func textWriter(write func(io.Writer, bool) error, color bool) func(io.Writer) error {
	return func(w io.Writer) error { return write(w, color) }
}

func wantParts(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, want := range parts {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%.3000s", want, got)
		}
	}
}

// sampleResults puts text into every name and message, in each kind of run whose report shows different ones.
func sampleResults(t *testing.T, text string) (*report.Suite, *report.Comparison) {
	t.Helper()
	var cases []report.Case
	for _, run := range []fakerun.Run{{Race: true, Blind: true, Noise: 0.02}, {Stall: recording.ImagePull}, {DeadBase: true}, {LoadOnly: true, Noise: 0.1}} {
		run.Text = text
		cases = append(cases, plainCase("case"+text, fakeReport(t, run)))
	}
	return report.NewSuite(cases...), report.Compare("a"+text, cases[0].Runs[0], "b"+text, fakeReport(t, fakerun.Run{}))
}

func TestFormatsLetNoControlCharacterThrough(t *testing.T) {
	t.Parallel()
	suite, comparison := sampleResults(t, fakerun.Hostile)
	ownColours := regexp.MustCompile("\x1b\\[(0|1|2|1;3[123])m")
	for name, write := range map[string]func(io.Writer) error{
		"text": textWriter(suite.WriteText, false), "colour": textWriter(suite.WriteText, true),
		"JSON": suite.WriteJSON, "JSON of a run": suite.Cases[0].Runs[0].Alone().WriteJSON,
		"JUnit": suite.WriteJUnit, "Markdown": suite.WriteMarkdown, "HTML": suite.WriteHTML,
		"compare text": textWriter(comparison.WriteText, false), "compare JSON": comparison.WriteJSON, "compare Markdown": comparison.WriteMarkdown,
	} {
		t.Run(name, func(t *testing.T) {
			got := outputOf(t, write)
			if name == "colour" {
				got = ownColours.ReplaceAllString(got, "")
			}
			if i := strings.IndexFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 {
				t.Errorf("got a control character: %.20q", got[i:])
			}
			wantParts(t, got, "pwned")
		})
	}
}

func TestFormatJSONKeepsTextExactly(t *testing.T) {
	t.Parallel()
	text := fakerun.Hostile + "\x7f\U000e0041é"
	suite, _ := sampleResults(t, text)
	var got report.Suite
	if err := json.Unmarshal([]byte(outputOf(t, suite.WriteJSON)), &got); err != nil {
		t.Fatal(err)
	}
	if name, note := got.Cases[0].Name, got.Cases[0].Runs[0].Notes[0]; name != "case"+text || note != "A note"+text {
		t.Errorf("got %q and %q, want both to end in %q", name, note, text)
	}
}

func TestFormatTextFitsOneHundredColumns(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"long": strings.Repeat("x", 253), "wide": strings.Repeat("界", 120), "hostile": fakerun.Hostile, "controls": strings.Repeat("\x1b", 60),
	} {
		t.Run(name, func(t *testing.T) {
			suite, comparison := sampleResults(t, text)
			got := outputOf(t, textWriter(suite.WriteText, false)) + outputOf(t, textWriter(comparison.WriteText, false))
			for line := range strings.SplitSeq(got, "\n") {
				if width := displaywidth.String(line); width > 100 {
					t.Errorf("got %d columns: %s", width, line)
				}
			}
			wantParts(t, got, "endpoint-race", "image-pull", "Dropped")
		})
	}
}
