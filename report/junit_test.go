package report_test

import (
	"encoding/xml"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/report/internal/fakerun"
)

type formatProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

type junitSuite struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Cases    []struct {
		Name     string          `xml:"name,attr"`
		Failures []formatProblem `xml:"failure"`
		Errors   []formatProblem `xml:"error"`
	} `xml:"testcase"`
}

func parseJUnit(t *testing.T, suite *report.Suite) junitSuite {
	t.Helper()
	var file struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(outputOf(t, suite.WriteJUnit)), &file); err != nil {
		t.Fatal(err)
	}
	return file.Suite
}

func TestJUnitTellsFailuresFromErrors(t *testing.T) {
	t.Parallel()
	bad := fakeReport(t, fakerun.Run{Race: true})
	suite := parseJUnit(t, report.NewSuite(
		plainCase("good", fakeReport(t, fakerun.Run{})), plainCase("bad", bad, bad),
		plainCase("stuck", fakeReport(t, fakerun.Run{Stall: recording.ImagePull})),
		plainCase("load", fakeReport(t, fakerun.Run{LoadOnly: true, Noise: 0.1})),
		plainCase("cut", fakeReport(t, fakerun.Run{Race: true, Cut: true})),
		report.NewCase("unrun", nil, report.Expectation{}, errors.New("no cluster")),
	))
	var got []string
	for _, test := range suite.Cases {
		for _, problem := range test.Failures {
			got = append(got, test.Name+" failure "+problem.Type)
		}
		for _, problem := range test.Errors {
			got = append(got, test.Name+" error "+problem.Type)
		}
	}
	want := []string{"bad failure endpoint-race", "stuck failure rollout-failed", "load failure fail", "cut error inconclusive", "unrun error inconclusive"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("problems (-want +got):\n%s", diff)
	}
	if suite.Tests != 6 || suite.Failures != 3 || suite.Errors != 2 {
		t.Errorf("got %d tests, %d failures and %d errors, want 6, 3 and 2", suite.Tests, suite.Failures, suite.Errors)
	}
	wantParts(t, suite.Cases[1].Failures[0].Message, "endpoint-race")
	wantParts(t, suite.Cases[1].Failures[0].Text, "endpoint-race", "preStop")
	wantParts(t, suite.Cases[2].Failures[0].Message, "image-pull")
	wantParts(t, suite.Cases[5].Errors[0].Message, "no cluster")
}

func TestJUnitKeepsHostileTextAsText(t *testing.T) {
	t.Parallel()
	samples, _ := sampleResults(t, fakerun.Hostile)
	suite := parseJUnit(t, samples)
	if got, want := suite.Cases[0].Name, report.Plain("case"+fakerun.Hostile); got != want || len(suite.Cases) != len(samples.Cases) {
		t.Errorf("got %d cases, the first named %q, want %d and %q", len(suite.Cases), got, len(samples.Cases), want)
	}
	wantParts(t, suite.Cases[0].Failures[0].Text, "A note</script></pre><img")
}
