package report

import (
	"fmt"
	"html/template"
	"io"
	"slices"

	"github.com/rollprobe/rollprobe/report/internal/webpage"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// A page holds at most this many bytes, scenarios and runs.
const (
	htmlRoom      = 4_800_000
	htmlScenarios = 1000
	htmlRuns      = 5000
)

// htmlRunWords is about how many bytes a run takes without its timeline and tables.
const htmlRunWords = 1500

// WriteHTML writes one page that loads nothing from the network. It stays under 5 MB: as room runs
// out, the runs that matter least lose detail, then their timelines, and at last their place.
func (s *Suite) WriteHTML(w io.Writer) error {
	page := &webpage.Page{Title: "rollprobe: " + s.Verdict.label()}
	cases := slices.SortedStableFunc(slices.Values(s.Cases), func(a, b Case) int { return compareVerdicts(a.Verdict, b.Verdict) })
	if s.Lone == nil {
		page.Verdict = new(s.Verdict.shown(s.summary()))
	} else if len(cases) > 0 {
		page.Title += " " + cases[0].Name
	}
	if len(cases) > htmlScenarios {
		cases, page.Verdict.Summary = cases[:htmlScenarios], fmt.Sprintf("%s The worst %d are listed.", s.summary(), htmlScenarios)
	}
	runs := listRuns(page, cases)
	var frame byteCount
	if err := page.Write(&frame); err != nil {
		return err
	}

	room := htmlRoom - int(frame)
	for i, run := range runs {
		if room < htmlRunWords {
			run.link.ID = ""
			continue
		}
		share := room / (len(runs) - i)
		if i == 0 {
			share = max(share, room/2)
		}
		markup, err := run.render(share, max(share, room-(len(runs)-i-1)*htmlRunWords))
		if err != nil {
			return err
		}
		if len(markup) > room {
			run.link.ID = ""
			continue
		}
		page.Runs, room = append(page.Runs, markup), room-len(markup)
	}
	return page.Write(w)
}

type byteCount int

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

func (v Verdict) shown(summary string) webpage.Verdict {
	return webpage.Verdict{Word: string(v), Label: v.label(), Summary: summary}
}

// htmlRun is a run and its place in a page.
type htmlRun struct {
	*Report
	title string
	// judged is its scenario's verdict, where an expectation or a baseline made that differ.
	judged string
	link   *webpage.Link
}

// listRuns fills in the page's scenarios, and returns their runs with the worst of each first.
func listRuns(page *webpage.Page, cases []Case) []htmlRun {
	var worst, others []htmlRun
	for i, c := range cases {
		scenario := webpage.Scenario{Verdict: c.Verdict.shown(c.Summary), Name: c.Name}
		scenario.Runs = make([]webpage.Link, min(len(c.Runs), htmlRuns/len(cases)))
		scenario.Omitted = len(c.Runs) - len(scenario.Runs)
		telling := slices.Index(c.Runs, c.worstRun())
		for place := range scenario.Runs {
			j := place
			if place == len(scenario.Runs)-1 {
				j = max(place, telling)
			}
			report := c.Runs[j]
			scenario.Runs[place] = webpage.Link{
				ID: fmt.Sprintf("run-%d-%d", i+1, j+1), Word: string(report.Verdict), Label: report.Verdict.label(),
				Dropped: words.Number(report.Requests.Dropped),
			}
			run := htmlRun{Report: report, title: c.Name, link: &scenario.Runs[place]}
			if j == telling && c.Verdict != report.Verdict {
				run.judged = fmt.Sprintf("Its scenario's verdict is %s. %s", c.Verdict.label(), c.Summary)
			}
			if len(c.Runs) > 1 {
				run.title = fmt.Sprintf("Run %d of %d: %s", j+1, len(c.Runs), c.Name)
			}
			if j == telling {
				worst = append(worst, run)
			} else {
				others = append(others, run)
			}
		}
		page.Scenarios = append(page.Scenarios, scenario)
	}
	return append(worst, others...)
}

// render gives the most detail that fits in share. Failing that, it gives the least if that fits in most.
func (r htmlRun) render(share, most int) (template.HTML, error) {
	run := r.htmlWords()
	run.ID, run.Title = r.link.ID, r.title
	if r.judged != "" {
		run.Details = append(run.Details, r.judged)
	}
	if r.chart == nil {
		run.Absent = "There is no timeline, as these results were read from JSON. A recording has one."
		return run.Render()
	}
	const bytesPerPoint = 10
	detail := min(webpage.Finest, max(webpage.Coarsest, webpage.Detail(share/bytesPerPoint)))
	for ; most > 2*htmlRunWords; detail = max(webpage.Coarsest, detail/3) {
		run.Timeline = webpage.NewTimeline(r.chart.run, r.chart.axis(), r.chart.drops, len(r.explained()) > 0, detail)
		markup, err := run.Render()
		if err != nil || len(markup) <= share || detail == webpage.Coarsest && len(markup) <= most {
			return markup, err
		}
		if detail == webpage.Coarsest {
			break
		}
	}
	run.Timeline, run.Tables = nil, nil
	run.Absent = "This page had no room for the timeline. 'rollprobe report FILE --html' draws it from the run's recording."
	return run.Render()
}
