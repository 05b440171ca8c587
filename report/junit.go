package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite struct {
		junitCounts
		Timestamp string      `xml:"timestamp,attr,omitempty"`
		Cases     []junitCase `xml:"testcase"`
	} `xml:"testsuite"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	// GitLab shows only the text, and Jenkins the message first, so both carry the summary.
	Text string `xml:",chardata"`
}

// WriteJUnit writes one test for each scenario. An inconclusive one is an error, not a failure.
func (s *Suite) WriteJUnit(w io.Writer) error {
	file := junitFile{junitCounts: junitCounts{Name: "rollprobe", Tests: len(s.Cases)}}
	var total float64
	for _, c := range s.Cases {
		var length float64
		for _, run := range c.Runs {
			length += run.Seconds
			if file.Suite.Timestamp == "" {
				file.Suite.Timestamp = run.Started.UTC().Format(time.DateOnly + "T" + time.TimeOnly)
			}
		}
		total += length
		test := junitCase{Name: words.Plain(c.Name), Class: "rollprobe", Time: fmt.Sprintf("%.3f", length)}
		problem := &junitProblem{Message: words.Plain(c.Summary), Type: string(c.Verdict)}
		var text bytes.Buffer
		if worst := c.worstRun(); worst != nil {
			_ = worst.WriteText(&text, false) // a buffer takes every write
			if c.Verdict == Fail && len(worst.explained()) > 0 {
				problem.Type = worst.Findings[0].Cause
			}
		}
		problem.Text = problem.Message + "\n\n" + text.String()
		switch c.Verdict {
		case Pass:
			test.Output = problem.Text
		case Inconclusive:
			test.Error = problem
			file.Errors++
		default:
			test.Failure = problem
			file.Failures++
		}
		file.Suite.Cases = append(file.Suite.Cases, test)
	}
	file.Time = fmt.Sprintf("%.3f", total)
	file.Suite.junitCounts = file.junitCounts

	text, err := xml.MarshalIndent(file, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
