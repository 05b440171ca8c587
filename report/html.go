package report

import (
	"bytes"
	"cmp"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/webpage"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// A page holds at most this many bytes, scenarios and runs.
const (
	htmlBytes     = 4_800_000
	htmlScenarios = 1000
	htmlRuns      = 5000
	// htmlRunBytes is about how many bytes a run takes without its timeline and tables.
	htmlRunBytes = 1500
	// htmlRows is the most rows that a list or table of the page has.
	htmlRows = 50
)

// WriteHTML writes one page that loads nothing from the network. To stay under 5 MB, it first reduces the
// detail of the least important runs, then leaves out their timelines, and then the runs themselves.
func (s *Suite) WriteHTML(w io.Writer) error {
	page := &webpage.Page{Title: "rollprobe: " + s.Verdict.label()}
	cases := slices.SortedStableFunc(slices.Values(s.Cases), compareCases)
	if s.Lone == nil {
		page.Verdict = new(s.Verdict.html(s.summary()))
	} else if len(cases) > 0 {
		page.Title += " " + cases[0].Name
	}
	if len(cases) > htmlScenarios {
		cases, page.Verdict.Summary = cases[:htmlScenarios], fmt.Sprintf("%s The worst %d are listed.", s.summary(), htmlScenarios)
	}
	runs := listRuns(page, cases)
	var frame bytes.Buffer
	if err := page.Write(&frame); err != nil {
		return err
	}

	room := htmlBytes - frame.Len()
	for i, run := range runs {
		if room < htmlRunBytes {
			run.link.ID = ""
			continue
		}
		share := room / (len(runs) - i)
		if i == 0 {
			share = max(share, room/2)
		}
		markup, err := run.render(share, max(share, room-(len(runs)-i-1)*htmlRunBytes))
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

func (v Verdict) html(summary string) webpage.Verdict {
	return webpage.Verdict{Word: string(v), Label: v.label(), Summary: summary}
}

type htmlRun struct {
	*Report
	title string
	// judged states its scenario's verdict, if an expectation or a baseline made that differ from the run's own.
	judged string
	link   *webpage.Link
}

// listRuns fills in the page's scenarios, and returns their runs with the worst of each first.
func listRuns(page *webpage.Page, cases []Case) []htmlRun {
	var worst, others []htmlRun
	for i, c := range cases {
		scenario := webpage.Scenario{Verdict: c.Verdict.html(c.Summary), Name: c.Name}
		scenario.Runs = make([]webpage.Link, min(len(c.Runs), htmlRuns/len(cases)))
		scenario.Omitted = len(c.Runs) - len(scenario.Runs)
		worstIndex := slices.Index(c.Runs, c.worstRun())
		for place := range scenario.Runs {
			j := place
			if place == len(scenario.Runs)-1 {
				j = max(place, worstIndex)
			}
			report := c.Runs[j]
			scenario.Runs[place] = webpage.Link{
				ID: fmt.Sprintf("run-%d-%d", i+1, j+1), Word: string(report.Verdict), Label: report.Verdict.label(),
				Dropped: words.Number(report.Requests.Dropped),
			}
			run := htmlRun{Report: report, title: c.Name, link: &scenario.Runs[place]}
			if j == worstIndex && c.Verdict != report.Verdict {
				run.judged = fmt.Sprintf("Its scenario's verdict is %s. %s", c.Verdict.label(), c.Summary)
			}
			if len(c.Runs) > 1 {
				run.title = fmt.Sprintf("Run %d of %d: %s", j+1, len(c.Runs), c.Name)
			}
			if j == worstIndex {
				worst = append(worst, run)
			} else {
				others = append(others, run)
			}
		}
		page.Scenarios = append(page.Scenarios, scenario)
	}
	return append(worst, others...)
}

// render uses the most detail that fits in share bytes. Failing that, it uses the least detail, if that fits in most bytes.
func (r htmlRun) render(share, most int) (template.HTML, error) {
	run := r.htmlContent()
	run.ID, run.Title = r.link.ID, r.title
	if r.judged != "" {
		run.Details = append(run.Details, r.judged)
	}
	if r.run == nil {
		run.Absent = "There is no timeline, as these results were read from JSON. A recording has one."
		return run.Render()
	}
	const bytesPerPoint = 10
	detail := min(webpage.Finest, max(webpage.Coarsest, webpage.Detail(share/bytesPerPoint)))
	for ; most > 2*htmlRunBytes; detail = max(webpage.Coarsest, detail/3) {
		run.Timeline = webpage.NewTimeline(r.run, r.drops, len(r.explained()) > 0, detail)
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

// htmlContent is all that the page says of a run, apart from its timeline.
func (r *Report) htmlContent() *webpage.Run {
	run := &webpage.Run{Verdict: r.Verdict.html(r.Summary), Details: r.verdictDetails(), Notes: r.remarks(), Tables: r.htmlTables()}
	if r.Workload != nil {
		run.Context = append(run.Context, [2]string{"Rollout", r.describeRollout()})
	}
	run.Context = append(run.Context, [2]string{"Load", r.describeLoad() + "; began " + r.Started.UTC().Format(time.DateTime) + " UTC"})
	if r.Verdict == RolloutFailed && r.Rollout != nil {
		run.Message, run.Details = r.Rollout.Message, nil
	}
	if r.Rollout != nil && (r.Verdict == RolloutFailed || len(r.Rollout.Revisions) > 1) {
		run.Revisions = r.htmlRevisions()
	}
	if extra := len(run.Notes) - htmlRows; extra > 0 {
		run.Notes = append(run.Notes[:htmlRows], fmt.Sprintf("And %s.", words.Count(extra, "more note")))
	}
	for _, f := range r.explained() {
		run.Findings = append(run.Findings, webpage.Finding{Cause: f.Cause, Share: r.describeShare(f), Evidence: f.Evidence + f.describeAlternatives(), Fix: f.Fix})
	}
	if len(run.Findings) > 0 {
		run.Findings[0].Patch = r.patchText()
	}
	return run
}

func htmlTable(title, align string, rows [][]string) webpage.Table {
	if len(rows)-1 > htmlRows {
		title, rows = fmt.Sprintf("%s (the first %d of %s)", title, htmlRows, words.Number(len(rows)-1)), rows[:htmlRows+1]
	}
	return webpage.Table{Title: title, Align: align, Rows: rows}
}

func (r *Report) htmlRevisions() *webpage.Table {
	rows := [][]string{revisionColumns}
	if r.run != nil && len(r.run.Revisions) > 0 {
		before := r.run.Revisions[0]
		rows = append(rows, []string{cmp.Or(before.Name, "-"), "-", "there before", strings.Join(before.Images, ", ")})
	}
	rows = append(rows, r.revisionRows()...)
	if len(rows) == 1 {
		return nil
	}
	return new(htmlTable("Revisions", "lrll", rows))
}

func (r *Report) htmlTables() []webpage.Table {
	tables := []webpage.Table{htmlTable("Requests", "lrrrrrrl", r.groupRows())}
	if examples := r.errorExamples(); len(examples) > 0 {
		tables = append(tables, htmlTable("What the errors said", "ll", append([][]string{{"Error", "Example"}}, examples...)))
	}
	if rows, omitted := r.oldPodRows(); len(rows) > 1 {
		title := "Old pods, timed from their deletion"
		if omitted > 0 {
			title += fmt.Sprintf(" (%s more had no more drops than these)", words.Number(omitted))
		}
		tables = append(tables, htmlTable(title, "lrrrrrrr", rows))
	}
	settings := [][]string{{"Setting", "Value"}}
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		if r.Settings[name] != "" {
			settings = append(settings, []string{name, r.Settings[name]})
		}
	}
	return append(tables, htmlTable("Settings", "ll", settings))
}
