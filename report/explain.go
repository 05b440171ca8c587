package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Explanation is the evidence for and against each cause of one drop. Its JSON form is what 'report --explain -o json' prints.
type Explanation struct {
	Drop Drop `json:"drop"`
	// Basis is as for a Finding, and Facts are what is known of the request itself.
	Basis string   `json:"basis"`
	Facts []string `json:"facts"`
	// Causes has every cause, with the strongest first.
	Causes []Assessment `json:"causes"`
}

// Assessment is how well one cause fits a drop.
type Assessment struct {
	Cause string `json:"cause"`
	// Strength is "ruled out", "possible", "plausible", "strong" or "certain".
	Strength string `json:"strength"`
	// Pod is the one in which it fits best, for a cause that is one pod's.
	Pod     string   `json:"pod,omitempty"`
	For     []string `json:"for"`
	Against []string `json:"against"`
}

// Explain weighs every cause of the dropped request with a number. It needs a report that Analyze made.
func (r *Report) Explain(seq uint64) (*Explanation, error) {
	i := slices.IndexFunc(r.drops, func(d cause.Drop) bool { return d.Seq == seq })
	switch {
	case len(r.drops) == 0:
		return nil, errors.New("the recording has no drop to explain")
	case i < 0:
		return nil, fmt.Errorf("request %d was not dropped: give the seq of one that was, such as %d ('-o json' lists them under drops)", seq, r.drops[0].Seq)
	}
	d := &r.drops[i]
	e := &Explanation{Drop: dropOf(r.path.Run, d), Basis: basisOf(d.Seen), Facts: r.factsOf(d)}
	for _, found := range cause.Assess(r.path, d) {
		a := Assessment{Cause: found.Cause, Strength: found.Strength, For: []string{}, Against: []string{}}
		if found.Pod != nil {
			a.Pod = found.Pod.Name
		}
		for _, clue := range found.Clues {
			if clue.For {
				a.For = append(a.For, clue.Text)
			} else {
				a.Against = append(a.Against, clue.Text)
			}
		}
		e.Causes = append(e.Causes, a)
	}
	return e, nil
}

func (r *Report) factsOf(d *cause.Drop) []string {
	connection := "a new connection"
	if d.Reused {
		connection = "a connection that had been open for " + words.Duration(d.ConnectionAge)
	}
	facts := []string{fmt.Sprintf("It was due at %.3f s, on %s, and ended in %s after %s.", d.Due.Seconds(), connection, d.Error, words.Duration(d.Took()))}
	add := func(known bool, format string, args ...any) {
		if known {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	add(r.path.RoundTrip > r.path.Slack, "Times are as at the server: the round trip of %s is taken out.", words.Duration(r.path.RoundTrip))
	add(d.Author == recording.Application, "The application wrote the error.")
	add(d.Author != "" && d.Author != recording.Application, "The error page is %s's.", d.Author)
	add(d.Upstream != "" && d.Upstream != recording.Application, "The proxy logged its attempt as %s.", d.Upstream)
	if failed, checked := r.path.ServiceFailed(d.Span()); checked {
		add(failed, "The witness's connections to the Service failed then too.")
		add(!failed, "The witness's connections to the Service worked then.")
	}
	return facts
}

func (e *Explanation) summary() string {
	pod := "no one pod"
	if e.Drop.Confidence != cause.None {
		pod = cmp.Or(e.Drop.Pod, "one of "+strings.Join(e.Drop.Candidates, ", ")) + " (" + e.Drop.Confidence + ")"
	}
	return fmt.Sprintf("Request %d: %s, %s, in %s.", e.Drop.Seq, e.Drop.Cause, e.Basis, pod)
}

func (a Assessment) headline() string { return a.Cause + ": " + a.Strength + parenthesis(a.Pod) }

// WriteJSON writes the explanation as one JSON object.
func (e *Explanation) WriteJSON(w io.Writer) error { return words.WriteJSON(w, e) }

// WriteText writes the explanation for a terminal of 100 columns.
func (e *Explanation) WriteText(w io.Writer, color bool) error {
	p := &page.Page{Color: color}
	p.Paragraph(page.Normal, "", e.summary())
	p.Paragraph(page.Normal, "", strings.Join(e.Facts, " "))
	for _, a := range e.Causes {
		p.Heading(a.headline())
		for _, text := range a.For {
			p.Paragraph(page.Green, "   for      ", text)
		}
		for _, text := range a.Against {
			p.Paragraph(page.Faint, "   against  ", text)
		}
	}
	return p.Flush(w)
}

// WriteMarkdown writes the explanation for a pull request.
func (e *Explanation) WriteMarkdown(w io.Writer) error {
	m := &markdown{}
	m.block("%s %s", e.summary(), strings.Join(e.Facts, " "))
	rows := [][]string{{"Cause", "For", "Against"}}
	for _, a := range e.Causes {
		rows = append(rows, []string{a.headline(), strings.Join(a.For, "; "), strings.Join(a.Against, "; ")})
	}
	m.table("lll", rows)
	return m.flush(w)
}
