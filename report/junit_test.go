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

type formatJUnitSuite struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Cases    []struct {
		Name     string          `xml:"name,attr"`
		Failures []formatProblem `xml:"failure"`
		Errors   []formatProblem `xml:"error"`
	} `xml:"testcase"`
}

func formatJUnit(t *testing.T, suite *report.Suite) formatJUnitSuite {
	t.Helper()
	var file struct {
		Suite formatJUnitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(formatOutput(t, suite.WriteJUnit)), &file); err != nil {
		t.Fatal(err)
	}
	return file.Suite
}

func TestJUnitTellsFailuresFromErrors(t *testing.T) {
	bad := formatReport(t, fakerun.Run{Race: true})
	suite := formatJUnit(t, report.NewSuite(
		formatCase("good", formatReport(t, fakerun.Run{})), formatCase("bad", bad, bad),
		formatCase("stuck", formatReport(t, fakerun.Run{Stall: recording.ImagePull})),
		formatCase("load", formatReport(t, fakerun.Run{LoadOnly: true, Noise: 0.1})),
		formatCase("cut", formatReport(t, fakerun.Run{Race: true, Cut: true})),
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
	formatWant(t, suite.Cases[1].Failures[0].Message, "endpoint-race")
	formatWant(t, suite.Cases[1].Failures[0].Text, "endpoint-race", "preStop")
	formatWant(t, suite.Cases[2].Failures[0].Message, "image-pull")
	formatWant(t, suite.Cases[5].Errors[0].Message, "no cluster")
}

func TestJUnitKeepsHostileTextAsText(t *testing.T) {
	samples, _ := formatSamples(t, fakerun.Hostile)
	suite := formatJUnit(t, samples)
	if got, want := suite.Cases[0].Name, report.Plain("case"+fakerun.Hostile); got != want || len(suite.Cases) != len(samples.Cases) {
		t.Errorf("got %d cases, the first named %q, want %d and %q", len(suite.Cases), got, len(samples.Cases), want)
	}
	formatWant(t, suite.Cases[0].Failures[0].Text, "A note</script></pre><img")
}
