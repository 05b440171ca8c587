// Package webpage renders results as one HTML file that loads nothing from the network.
// All text is in the markup, so it can be read where scripts are blocked. Only the timeline needs a script.
package webpage

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/rollprobe/rollprobe/report/internal/words"
)

//go:embed assets
var assets embed.FS

// Page is a suite or, if Verdict is nil, a single run.
type Page struct {
	Title     string
	Verdict   *Verdict
	Scenarios []Scenario
	// Runs come from Run.Render. The page opens on the first.
	Runs []template.HTML
}

// Verdict is an outcome. Word is as in the JSON report.
type Verdict struct {
	Word, Label, Summary string
}

type Scenario struct {
	Verdict
	Name string
	Runs []Link
	// Omitted counts the runs that are not listed.
	Omitted int
}

// Link leads to a run. With no ID, the page had no room for that run.
type Link struct {
	ID, Word, Label, Dropped string
}

type Run struct {
	Verdict
	ID, Title string
	Details   []string
	// Message is the kubelet's or the controller's message about a stall.
	Message   string
	Context   [][2]string
	Revisions *Table
	Findings  []Finding
	// Timeline is nil when Absent says why there is none.
	Timeline *Timeline
	Absent   string
	Notes    []string
	Tables   []Table
}

type Finding struct {
	Cause, Share, Evidence, Fix string
	// Patch is the whole run's, and stands beside the first finding.
	Patch string
}

// Table has its header as the first of Rows. Each letter of Align is l or r, for one column.
type Table struct {
	Title, Align string
	Rows         [][]string
}

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"text":  func(text string) string { return words.Truncate(text, 2000) },
	"brief": func(text string) string { return words.Truncate(text, 300) },
	"lines": plainLines,
	"side":  func(align string, column int) string { return align[column : column+1] },
}).ParseFS(assets, "assets/*.html"))

func plainLines(text string) string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = words.Truncate(line, 300)
	}
	return strings.Join(lines, "\n")
}

// Render returns the run's markup, so that its size is known before it is added to a page.
func (r *Run) Render() (template.HTML, error) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, "run.html", r)
	return template.HTML(out.String()), err
}

// Write writes the whole file. Its Content-Security-Policy allows only the page's own style and script.
func (p *Page) Write(w io.Writer) error {
	style, script := join("page.css", "timeline.css"), join("draw.js", "tracks.js", "lanes.js", "timeline.js", "page.js")
	return templates.ExecuteTemplate(w, "page.html", struct {
		*Page
		Policy string
		Style  template.CSS
		Script template.JS
	}{
		p, fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'; "+
			"require-trusted-types-for 'script'", digest(style), digest(script)),
		template.CSS(style), template.JS(script),
	})
}

func join(names ...string) string {
	var text []byte
	for _, name := range names {
		content, _ := assets.ReadFile("assets/" + name) // it is embedded
		text = append(text, content...)
	}
	// A browser drops the carriage returns of a Windows checkout before it checks the digest.
	return strings.ReplaceAll(string(text), "\r", "")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
