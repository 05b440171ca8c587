package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/webpage"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// htmlRows is the most rows that a list or table of the page has.
const htmlRows = 50

// htmlWords is all that the page says of a run, apart from its timeline.
func (r *Report) htmlWords() *webpage.Run {
	run := &webpage.Run{Verdict: r.Verdict.shown(r.Summary), Details: r.verdictDetails(), Notes: r.remarks(), Tables: r.htmlTables()}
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
	var lastPatch string
	for _, f := range r.explained() {
		finding := webpage.Finding{
			Cause: f.Cause, Share: fmt.Sprintf("%s (%s)", words.Count(f.Dropped, "drop"), words.Percent(f.Dropped, r.Requests.Dropped)),
			Evidence: f.Evidence + f.doubt(), Fix: f.Fix,
		}
		patch := f.patchYAML()
		if finding.SamePatch = patch != "" && patch == lastPatch; !finding.SamePatch {
			finding.Patch = patch
		}
		run.Findings, lastPatch = append(run.Findings, finding), patch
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
	if r.chart != nil && len(r.chart.run.Revisions) > 0 {
		before := r.chart.run.Revisions[0]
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
	if rows, omitted := r.oldPodRows(shownPods); len(rows) > 1 {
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
