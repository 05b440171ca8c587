package report_test

import (
	"bytes"
	"html"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	markdownhtml "github.com/yuin/goldmark/renderer/html"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

var formatTag = regexp.MustCompile(`<[^>]*>`)

// renderMarkdown gives the tags and the text that a reader of GitHub's Markdown would get.
func renderMarkdown(t *testing.T, write func(io.Writer) error) (tags []string, text string) {
	t.Helper()
	var out bytes.Buffer
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(markdownhtml.WithUnsafe()))
	if err := renderer.Convert([]byte(outputOf(t, write)), &out); err != nil {
		t.Fatal(err)
	}
	text = html.UnescapeString(formatTag.ReplaceAllString(out.String(), ""))
	return formatTag.FindAllString(out.String(), -1), strings.ReplaceAll(text, "\u2060", "")
}

func TestMarkdownKeepsHostileTextAsText(t *testing.T) {
	t.Parallel()
	suite, comparison := sampleResults(t, fakerun.Hostile)
	tameSuite, tameComparison := sampleResults(t, "tame")
	for name, writes := range map[string][2]func(io.Writer) error{
		"suite": {suite.WriteMarkdown, tameSuite.WriteMarkdown}, "compare": {comparison.WriteMarkdown, tameComparison.WriteMarkdown},
	} {
		got, text := renderMarkdown(t, writes[0])
		want, _ := renderMarkdown(t, writes[1])
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: the text changed the tags (-tame +hostile):\n%s", name, diff)
		}
		wantParts(t, text, report.Plain(fakerun.Hostile))
	}
}

func TestMarkdownKeepsBlockMarkersAsText(t *testing.T) {
	t.Parallel()
	render := func(note string) ([]string, string) {
		run := &report.Report{Verdict: report.Inconclusive, Name: note, Summary: note, Notes: []string{note}}
		return renderMarkdown(t, run.Alone().WriteMarkdown)
	}
	want, _ := render("tame")
	for _, note := range []string{"---", "--", "- - -", "===", "+ x", "1. x", "12) x", "> x", "# x", "x #", "[ ] x", "[a]: b", "    x", "~~~", "<!--", "x\\", "&lt;", "ftp://127.0.0.1/x"} {
		got, text := render(note)
		if diff := cmp.Diff(want, got); diff != "" || strings.Count(text, strings.TrimSpace(note)) < 3 {
			t.Errorf("%q became markup (-tame +got):\n%s\n%s", note, diff, text)
		}
	}
}

func TestMarkdownDetailsOnlyWhatDidNotPass(t *testing.T) {
	t.Parallel()
	bad := fakeReport(t, fakerun.Run{Race: true})
	_, text := renderMarkdown(t, report.NewSuite(
		plainCase("steady", fakeReport(t, fakerun.Run{})), plainCase("racing", bad),
		plainCase("stuck", fakeReport(t, fakerun.Run{Stall: recording.ImagePull})),
	).WriteMarkdown)
	wantParts(t, text, "1 of 3 scenarios passed", bad.Findings[0].Evidence, bad.Findings[0].Fix, "preStop:", "Back-off pulling image")
	if steady, racing := strings.Count(text, "steady"), strings.Count(text, "racing"); steady != 1 || racing != 2 {
		t.Errorf("the passing case is named %d times and the failing one %d, want 1 and 2", steady, racing)
	}
}

func TestMarkdownKeepsAPatchInItsFence(t *testing.T) {
	t.Parallel()
	run := fakeReport(t, fakerun.Run{Race: true})
	want, _ := renderMarkdown(t, run.Alone().WriteMarkdown)
	run.Patch = map[string]any{"path": "a\n```\n<b>bold</b>"}
	got, text := renderMarkdown(t, run.Alone().WriteMarkdown)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the patch changed the tags (-tame +got):\n%s", diff)
	}
	wantParts(t, text, "<b>bold</b>")
}
