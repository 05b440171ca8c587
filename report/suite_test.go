package report_test

import (
	"errors"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

func TestNewCase(t *testing.T) {
	t.Parallel()
	good, race := fakeReport(t, fakerun.Run{}), fakeReport(t, fakerun.Run{Race: true})
	cut, stall := fakeReport(t, fakerun.Run{Race: true, Cut: true}), fakeReport(t, fakerun.Run{Stall: recording.ImagePull})
	doubted := behindAProxy().analyze(t)
	type runs = []*report.Report
	type expect = report.Expectation
	stopped := errors.New("it was interrupted")
	for name, test := range map[string]struct {
		runs    runs
		expect  expect
		stopped error
		want    report.Verdict
		says    string
	}{
		"all pass":             {runs{good, good}, expect{}, nil, report.Pass, "All 2 runs passed"},
		"one is in doubt":      {runs{good, doubted}, expect{}, nil, report.Pass, "assumed, not shown"},
		"doubt and a baseline": {runs{doubted}, expect{Baseline: runs{good}}, nil, report.Pass, "assumed, not shown"},
		"one fails":            {runs{good, race, good}, expect{}, nil, report.Fail, "1 of 3 runs did not pass"},
		"names the cause":      {runs{race}, expect{}, nil, report.Fail, "Largest cause: endpoint-race"},
		"failure over doubt":   {runs{cut, race}, expect{}, nil, report.Fail, "The worst: " + race.Summary},
		"stall over failure":   {runs{race, stall}, expect{}, nil, report.RolloutFailed, "image-pull"},
		"cause as expected":    {runs{race}, expect{Cause: "endpoint-race"}, nil, report.Pass, "As expected"},
		"another cause":        {runs{race}, expect{Cause: "crash"}, nil, report.Fail, "crash was expected"},
		"no cause":             {runs{good}, expect{Cause: "crash"}, nil, report.Fail, "crash was expected"},
		"cause but unmeasured": {runs{cut}, expect{Cause: "endpoint-race"}, nil, report.Inconclusive, "is cut"},
		"cause but stalled":    {runs{stall}, expect{Cause: "endpoint-race"}, nil, report.RolloutFailed, "image-pull"},
		"stall as expected":    {runs{stall}, expect{Stall: recording.ImagePull}, nil, report.Pass, "As expected"},
		"another stall":        {runs{stall}, expect{Stall: recording.Quota}, nil, report.Fail, "quota was expected"},
		"no stall":             {runs{good}, expect{Stall: recording.Quota}, nil, report.Fail, "quota was expected"},
		"stopped after a pass": {runs{good}, expect{}, stopped, report.Inconclusive, "interrupted"},
		"stopped after a fail": {runs{race}, expect{}, stopped, report.Fail, "endpoint-race"},
		"no run":               {nil, expect{}, nil, report.Inconclusive, "No run"},
		"budget over baseline": {runs{race}, expect{Baseline: runs{race}}, nil, report.Fail, "endpoint-race"},
	} {
		t.Run(name, func(t *testing.T) {
			got := report.NewCase(name, test.runs, test.expect, test.stopped)
			if got.Verdict != test.want {
				t.Errorf("got %s (%s), want %s", got.Verdict, got.Summary, test.want)
			}
			wantParts(t, got.Summary, test.says)
		})
	}
}

func TestSuiteTakesTheWorstVerdict(t *testing.T) {
	t.Parallel()
	bestFirst := []report.Verdict{report.Pass, report.Inconclusive, report.Fail, report.RolloutFailed}
	for i, a := range bestFirst {
		for j, b := range bestFirst {
			if got, want := report.NewSuite(report.Case{Verdict: a}, report.Case{Verdict: b}).Verdict, bestFirst[max(i, j)]; got != want {
				t.Errorf("%s and %s give %s, want %s", a, b, got, want)
			}
		}
	}
	if got := report.NewSuite().Verdict; got != report.Inconclusive {
		t.Errorf("a suite that measured nothing is %s", got)
	}
}

func TestSuiteShowsTheRunThatBrokeTheExpectation(t *testing.T) {
	t.Parallel()
	runs := []*report.Report{fakeReport(t, fakerun.Run{Race: true}), fakeReport(t, fakerun.Run{})}
	suite := report.NewSuite(report.NewCase("race", runs, report.Expectation{Cause: "endpoint-race"}, nil))
	wantParts(t, outputOf(t, textWriter(suite.WriteText, false)), "PASS  "+runs[1].Summary)
}
