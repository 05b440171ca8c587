package report

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

// markdown collects a document. Its methods escape text, so that it cannot become markup.
type markdown struct{ bytes.Buffer }

var (
	markup = regexp.MustCompile("[\\\\`*_\\[\\]|~$!]")
	// GitHub makes links of bare URLs, @names and #numbers, even when escaped. A word joiner stops that.
	unlinked = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@&#8288;", "#", "\\#&#8288;",
		"://", ":&#8288;//", "www.", "www&#8288;.")
	// blockMarker matches the start of a list or a rule, and not of a signed number.
	blockMarker = regexp.MustCompile(`^(\d*)([-+=.)])([-\s]|$)`)
)

func (m *markdown) flush(w io.Writer) error {
	_, err := m.WriteTo(w)
	return err
}

func escape(text string) string {
	text = unlinked.Replace(markup.ReplaceAllString(strings.TrimSpace(words.Plain(text)), `\$0`))
	return blockMarker.ReplaceAllString(text, `$1\$2$3`)
}

// block adds a paragraph. format is Markdown, and each of texts is escaped.
func (m *markdown) block(format string, texts ...string) {
	escaped := mapEach(texts, func(text string) any { return escape(text) })
	fmt.Fprintf(m, format+"\n\n", escaped...)
}

func (m *markdown) list(items []string) {
	for _, item := range items {
		m.WriteString("- " + escape(item) + "\n")
	}
	if len(items) > 0 {
		m.WriteByte('\n')
	}
}

// table takes the header first. Each letter of align is l or r, for one column.
func (m *markdown) table(align string, rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			m.WriteString("| " + escape(cell) + " ")
		}
		m.WriteString("|\n")
		if i == 0 {
			m.WriteString(strings.NewReplacer("l", "| --- ", "r", "| ---: ").Replace(align) + "|\n")
		}
	}
	m.WriteByte('\n')
}

func (m *markdown) code(language, text string) {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	m.WriteString(fence + language + "\n" + words.PlainLines(text) + fence + "\n\n")
}

// WriteMarkdown writes the results for a pull request or a job summary.
func (s *Suite) WriteMarkdown(w io.Writer) error {
	const mostDetailed = 20
	m := &markdown{}
	m.block("## rollprobe: %s", s.Verdict.label())
	if s.Lone == nil {
		rows := [][]string{{"Scenario", "Verdict", "Drops", "Summary"}}
		for _, c := range s.Cases {
			rows = append(rows, []string{c.Name, c.Verdict.label(), c.dropsPerRun(), c.Summary})
		}
		m.block("%s", s.summary())
		m.table("llrl", rows)
	}
	detailed := 0
	for _, c := range s.Cases {
		if worst := c.worstRun(); worst != nil && (s.Lone != nil || c.Verdict != Pass) && detailed < mostDetailed {
			detailed++
			m.block("### %s", c.Name)
			worst.writeMarkdown(m)
		}
	}
	return m.flush(w)
}

func (r *Report) writeMarkdown(m *markdown) {
	m.block("%s", strings.Join(append([]string{r.Summary}, r.verdictDetails()...), " "))
	context := []string{"Load: " + r.describeLoad()}
	if r.Workload != nil {
		context = append(context, "Rollout: "+r.describeRollout())
	}
	if r.Rollout != nil && len(r.Rollout.Changes) > 0 {
		context = append(context, "Changed: "+strings.Join(r.Rollout.Changes, "; "))
	}
	if path := r.describePath(); path != "" {
		context = append(context, "Path: "+path)
	}
	m.list(context)
	for _, finding := range r.explained() {
		m.block("**%s.** %s", r.headline(finding), finding.Evidence+finding.describeAlternatives())
		m.block("Fix: %s", finding.Fix)
	}
	if patch := r.patchText(); patch != "" {
		m.block("%s", patchTitle)
		m.code("yaml", patch)
	}
	m.table("lrrrrrrl", r.groupRows())
	if len(r.explained()) > 0 {
		m.block("Largest bursts:")
		m.list(mapEach(r.largestBursts(), Burst.text))
	}
	if remarks := r.remarks(); len(remarks) > 0 {
		m.block("Notes:")
		m.list(remarks)
	}
}
