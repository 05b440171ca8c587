// Package page lays out text for a terminal of 100 columns. It escapes all text, so that the only
// escape sequences in its output are its own colours.
package page

import (
	"bytes"
	"io"
	"strings"

	"github.com/clipperhouse/displaywidth"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Width is the most columns that a line takes.
const Width = 100

type Style string

const (
	Normal Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "1;31"
	Green  Style = "1;32"
	Yellow Style = "1;33"
)

type Page struct {
	Color bool
	text  bytes.Buffer
}

func (p *Page) Flush(w io.Writer) error {
	_, err := p.text.WriteTo(w)
	return err
}

// Code adds lines that are neither wrapped nor shortened.
func (p *Page) Code(text string) { p.text.WriteString(words.PlainLines(text)) }

func (p *Page) paint(style Style, text string) string {
	if !p.Color || style == Normal || strings.TrimSpace(text) == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

func (p *Page) Blank() { p.text.WriteByte('\n') }

func (p *Page) Heading(text string) {
	p.Blank()
	p.Line(Bold, text)
}

// Line adds text as it is, shortened if it is too wide.
func (p *Page) Line(style Style, text string) {
	p.text.WriteString(p.paint(style, Fit(strings.TrimRight(text, " "), Width)) + "\n")
}

// Paragraph wraps text after a label, which has the style. Later lines are indented past the label.
func (p *Page) Paragraph(style Style, label, text string) {
	label = Fit(label, Width/2)
	indent := displaywidth.String(label)
	lead := p.paint(style, label)
	for _, line := range wrap(words.Plain(text), Width-indent) {
		p.text.WriteString(lead + line + "\n")
		lead = strings.Repeat(" ", indent)
	}
}

func wrap(text string, width int) []string {
	var lines []string
	var line string
	for word := range strings.FieldsSeq(text) {
		switch {
		case line == "":
			line = word
		case displaywidth.String(line+" "+word) <= width:
			line += " " + word
		default:
			lines, line = append(lines, line), word
		}
		for displaywidth.String(line) > width {
			head := displaywidth.TruncateString(line, width, "")
			lines, line = append(lines, head), line[len(head):]
		}
	}
	return append(lines, line)
}

// Fit shortens text to a width by cutting its end. Control characters are escaped first, as that widens them.
func Fit(text string, width int) string {
	return displaywidth.TruncateString(words.Plain(text), width, "…")
}

// Name shortens a pod's name to a width by cutting its start, as the end tells pods apart.
func Name(name string, width int) string {
	name = words.Plain(name)
	if displaywidth.String(name) <= width {
		return name
	}
	runes := []rune(name)
	runes = runes[max(0, len(runes)-width):]
	for displaywidth.String(string(runes)) >= width {
		runes = runes[1:]
	}
	return "…" + string(runes)
}

// Table adds rows under a bold header. Each letter of align is l or r, for one column.
// A row that is too wide wraps in its last column.
func (p *Page) Table(align string, rows [][]string) {
	var alignment tw.Alignment
	for _, side := range align {
		alignment = append(alignment, map[rune]tw.Align{'l': tw.AlignLeft, 'r': tw.AlignRight}[side])
	}
	var out bytes.Buffer
	table := tablewriter.NewTable(&out,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders: tw.BorderNone, Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithPadding(tw.Padding{Right: "  ", Overwrite: true}), tablewriter.WithAlignment(alignment),
		tablewriter.WithRowAutoWrap(tw.WrapNone), tablewriter.WithTrimSpace(tw.Off), tablewriter.WithEastAsian(tw.Off))
	last, room := len(rows[0])-1, roomForLastColumn(rows)
	for _, row := range rows {
		var cells []string
		for _, cell := range row {
			cells = append(cells, words.Plain(cell))
		}
		cells[last] = strings.Join(wrap(cells[last], room), "\n")
		_ = table.Append(cells) // it cannot fail with strings and a buffer
	}
	_ = table.Render()
	p.Blank()
	style := Bold
	for line := range strings.Lines(out.String()) {
		p.Line(style, strings.TrimSuffix(line, "\n"))
		style = Normal
	}
}

func roomForLastColumn(rows [][]string) int {
	const narrowest = 12
	room := Width
	for column := range len(rows[0]) - 1 {
		widest := 0
		for _, row := range rows {
			widest = max(widest, displaywidth.String(words.Plain(row[column])))
		}
		room -= widest + 2
	}
	return max(narrowest, room)
}
