package report_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func TestHTMLHasItsWordsWithoutScripts(t *testing.T) {
	t.Parallel()
	result := fakeReport(t, fakerun.Run{Race: true})
	page := outputOf(t, result.Alone().WriteHTML)
	markup := regexp.MustCompile(`(?s)<script.*?</script>`).ReplaceAllString(page, "")
	wantParts(t, markup, "default-src &#39;none&#39;", result.Summary, result.Findings[0].Evidence, "preStop:")
}

func TestHTMLKeepsExactTotalsAsDetailShrinks(t *testing.T) {
	t.Parallel()
	result := fakeReport(t, fakerun.Run{Race: true, Noise: 0.5, Rate: 500})
	const runs = 70
	page := outputOf(t, report.NewSuite(plainCase("web", slices.Repeat([]*report.Report{result}, runs)...)).WriteHTML)
	timelines := regexp.MustCompile(`<script type="application/json">(.*)</script>`).FindAllStringSubmatch(page, -1)
	if len(page) >= 5e6 || len(timelines) != runs {
		t.Fatalf("got %d bytes and %d timelines, want under 5 MB and %d", len(page), len(timelines), runs)
	}
	first, coarsest := timelines[0], slices.MinFunc(timelines, func(a, b []string) int { return len(a[1]) - len(b[1]) })
	if len(first[1]) == len(coarsest[1]) {
		t.Errorf("the first timeline has %d bytes, want others to have fewer", len(first[1]))
	}
	for _, match := range [][]string{first, coarsest} {
		var timeline struct {
			Traffic struct{ Sent, OK []int }
			Marks   [][4]float64
		}
		if err := json.Unmarshal([]byte(match[1]), &timeline); err != nil {
			t.Fatal(err)
		}
		var got report.Requests
		for i, sent := range timeline.Traffic.Sent {
			got.Sent, got.OK = got.Sent+sent, got.OK+timeline.Traffic.OK[i]
		}
		for _, mark := range timeline.Marks {
			got.Dropped += int(mark[1])
		}
		if got != result.Requests {
			t.Errorf("the timeline counts %+v, want %+v", got, result.Requests)
		}
	}
}

func TestHTMLOfAHugeSuiteStaysBoundedAndKeepsTheWorst(t *testing.T) {
	t.Parallel()
	good := slices.Repeat([]*report.Report{fakeReport(t, fakerun.Run{Rate: 5})}, 8)
	var cases []report.Case
	for i := range 1100 {
		cases = append(cases, plainCase(fmt.Sprint("steady-", i), good...))
	}
	cases = append(cases, plainCase("racing", append(good, fakeReport(t, fakerun.Run{Race: true}))...))
	page := outputOf(t, report.NewSuite(cases...).WriteHTML)
	if len(page) >= 5e6 {
		t.Errorf("the page takes %d bytes, want under 5 MB", len(page))
	}
	if links, runs := strings.Count(page, `<a href="#run-`), strings.Count(page, "<article"); links != runs {
		t.Errorf("got %d links to %d runs", links, runs)
	}
	first, _, _ := strings.Cut(page[strings.Index(page, "<article"):], "</article>")
	wantParts(t, first, "Run 9 of 9: racing", "endpoint-race", `"marks":`)
	wantParts(t, page, "The worst 1000 are listed", "and 3 more", "Left out for size", "no room for the timeline")
}
