package report

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Comparison sets two runs side by side.
type Comparison struct {
	Version int  `json:"version"`
	A       Side `json:"a"`
	B       Side `json:"b"`
	// Settings lists only those that differ.
	Settings []Difference `json:"settings"`
	// Note says what two single rollouts can and cannot show.
	Note string `json:"note,omitempty"`
}

// Side is one run of a comparison.
type Side struct {
	Name     string   `json:"name"`
	Verdict  Verdict  `json:"verdict"`
	Requests Requests `json:"requests"`
	// Phases and Causes count drops.
	Phases        map[string]int `json:"phases"`
	Causes        map[string]int `json:"causes"`
	Latency       Latency        `json:"latencyMs"`
	LongestOutage float64        `json:"longestOutageSeconds"`
	Rollout       float64        `json:"rolloutSeconds"`

	phases []string
}

// Difference is one setting, as each run had it.
type Difference struct {
	Name string `json:"name"`
	A    string `json:"a"`
	B    string `json:"b"`
}

// Compare sets b beside a, under the names given.
func Compare(nameA string, a *Report, nameB string, b *Report) *Comparison {
	c := &Comparison{Version: 1, A: sideOf(nameA, a), B: sideOf(nameB, b), Settings: []Difference{}}
	for _, name := range keysOfBoth(a.Settings, b.Settings) {
		if a.Settings[name] != b.Settings[name] {
			c.Settings = append(c.Settings, Difference{name, a.Settings[name], b.Settings[name]})
		}
	}
	switch {
	case a.Verdict == Inconclusive || b.Verdict == Inconclusive:
		c.Note = "An inconclusive run did not measure a whole rollout, so its figures prove nothing."
	case a.Load.Rate != b.Load.Rate:
		c.Note = "The rates differ, and drops grow with the rate."
	case a.Requests.Dropped > 0 && b.Requests.Dropped > 0 && a.Rollout != nil:
		c.Note = "Drops vary widely between equal rollouts, so one run of each is too few to tell which is better: use --repeat and --baseline."
	}
	return c
}

func sideOf(name string, r *Report) Side {
	side := Side{
		Name: name, Verdict: r.Verdict, Requests: r.Requests, Phases: map[string]int{}, Causes: map[string]int{},
		Latency: r.Latency, LongestOutage: r.LongestOutage, Rollout: cmp.Or(r.Rollout, &Rollout{}).Seconds,
	}
	for _, phase := range r.Phases {
		side.Phases[phase.Name], side.phases = phase.Dropped, append(side.phases, phase.Name)
	}
	for _, finding := range r.explained() {
		side.Causes[finding.Cause] = finding.Dropped
	}
	return side
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func (c *Comparison) settingRows() [][]string {
	rows := [][]string{{"Setting", "A", "B"}}
	for _, d := range c.Settings {
		rows = append(rows, []string{d.Name, cmp.Or(d.A, "-"), cmp.Or(d.B, "-")})
	}
	return rows
}

func (c *Comparison) resultRows() [][]string {
	rows := [][]string{{"Result", "A", "B", "Change"}, {"verdict", string(c.A.Verdict), string(c.B.Verdict), ""}}
	count := func(name string, a, b int) {
		rows = append(rows, []string{name, words.Number(a), words.Number(b), change(a, b, words.Number)})
	}
	length := func(name string, a, b float64) {
		rows = append(rows, []string{name, words.Seconds(a), words.Seconds(b), change(a, b, words.Seconds)})
	}
	count("sent", c.A.Requests.Sent, c.B.Requests.Sent)
	count("dropped", c.A.Requests.Dropped, c.B.Requests.Dropped)
	phases := c.A.phases
	if len(c.B.phases) > len(phases) {
		phases = c.B.phases
	}
	for _, phase := range phases {
		count("dropped in "+phase, c.A.Phases[phase], c.B.Phases[phase])
	}
	for _, name := range keysOfBoth(c.A.Causes, c.B.Causes) {
		count("dropped by "+name, c.A.Causes[name], c.B.Causes[name])
	}
	length("longest outage", c.A.LongestOutage, c.B.LongestOutage)
	length("latency p50", c.A.Latency.P50/1e3, c.B.Latency.P50/1e3)
	length("latency p99", c.A.Latency.P99/1e3, c.B.Latency.P99/1e3)
	length("rollout time", c.A.Rollout, c.B.Rollout)
	return rows
}

func change[T int | float64](a, b T, format func(T) string) string {
	switch {
	case b == a:
		return ""
	case b > a:
		return "+" + format(b-a)
	}
	return format(b - a)
}

// WriteJSON writes the comparison as one JSON object.
func (c *Comparison) WriteJSON(w io.Writer) error { return words.WriteJSON(w, c) }

// WriteText writes the comparison for a terminal of 100 columns.
func (c *Comparison) WriteText(w io.Writer, color bool) error {
	p := &page.Page{Color: color}
	p.Paragraph(page.Bold, "A  ", c.A.Name)
	p.Paragraph(page.Bold, "B  ", c.B.Name)
	c.writeSettings(p)
	p.Table("lrrr", c.resultRows())
	if c.Note != "" {
		p.Blank()
		p.Paragraph(page.Normal, "", c.Note)
	}
	return p.Flush(w)
}

// writeSettings never shortens a value, as what is cut could be what differs.
func (c *Comparison) writeSettings(p *page.Page) {
	tooWide := func(d Difference) bool {
		fits := func(text string, width int) bool { return page.Fit(text, width) == words.Plain(text) }
		return !fits(d.Name, 20) || !fits(d.A, 37) || !fits(d.B, 37)
	}
	switch {
	case len(c.Settings) == 0:
		p.Blank()
		p.Line(page.Normal, "No recorded setting differs.")
	case slices.ContainsFunc(c.Settings, tooWide):
		p.Blank()
		for _, row := range c.settingRows()[1:] {
			p.Line(page.Bold, row[0])
			p.Paragraph(page.Faint, "  A  ", row[1])
			p.Paragraph(page.Faint, "  B  ", row[2])
		}
	default:
		p.Table("lll", c.settingRows())
	}
}

// WriteMarkdown writes the comparison for a pull request.
func (c *Comparison) WriteMarkdown(w io.Writer) error {
	m := &markdown{}
	m.list([]string{"A: " + c.A.Name, "B: " + c.B.Name})
	if len(c.Settings) == 0 {
		m.block("No recorded setting differs.")
	} else {
		m.table("lll", c.settingRows())
	}
	m.table("lrrr", c.resultRows())
	if c.Note != "" {
		m.block("%s", c.Note)
	}
	return m.flush(w)
}
