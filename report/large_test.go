package report_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func writeEveryFormat(r *report.Report) error {
	suite := r.Alone()
	return errors.Join(suite.WriteText(io.Discard, false), suite.WriteJSON(io.Discard), suite.WriteMarkdown(io.Discard),
		suite.WriteJUnit(io.Discard), suite.WriteHTML(io.Discard))
}

func TestCappedListsKeepTotalsExact(t *testing.T) {
	t.Parallel()
	var file bytes.Buffer
	if err := (fakerun.Large{Requests: 110_000, Pods: 8, Drops: fakerun.Even, Known: true}).Write(&file); err != nil {
		t.Fatal(err)
	}
	rec, want := fakerun.Read(t, &file), 0
	if err := rec.EachRequest(func(r recording.Request) {
		if r.Dropped() {
			want++
		}
	}); err != nil {
		t.Fatal(err)
	}
	r, err := report.Analyze(rec)
	if err != nil {
		t.Fatal(err)
	}
	if r.DropsOmitted == 0 || r.BurstsOmitted == 0 {
		t.Fatalf("got %d drops and %d bursts omitted, want both lists capped", r.DropsOmitted, r.BurstsOmitted)
	}
	for name, got := range map[string]int{
		"requests": r.Requests.Dropped, "drops": len(r.Drops) + r.DropsOmitted,
		"errors": sumValues(r.Errors), "pod phases": sumValues(r.PodPhases),
		"phases":   sum(r.Phases, func(p report.Phase) int { return p.Dropped }),
		"findings": sum(r.Findings, func(f report.Finding) int { return f.Dropped }),
		"pods":     sum(r.Pods, func(p report.Pod) int { return p.Dropped }),
	} {
		if got != want {
			t.Errorf("%s count %d drops, want %d", name, got, want)
		}
	}
}
