package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/reach"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// WriteJSON writes the report as one JSON object.
func (r *Report) WriteJSON(w io.Writer) error { return words.WriteJSON(w, r) }

// WriteText writes the report for a terminal of 100 columns.
func (r *Report) WriteText(w io.Writer, color bool) error {
	p := &page.Page{Color: color}
	r.writePage(p)
	return p.Flush(w)
}

func (r *Report) writePage(p *page.Page) {
	r.writeVerdict(p)
	r.writeFindings(p)
	r.writeGroups(p)
	r.writePodPhases(p)
	r.writeBursts(p)
	r.writeRevisions(p)
	r.writeOldPods(p)
	r.writeTimeline(p)
	if remarks := r.remarks(); len(remarks) > 0 {
		p.Heading("Notes")
		for _, remark := range remarks {
			p.Paragraph(page.Normal, "- ", remark)
		}
	}
}

func (v Verdict) label() string { return strings.ToUpper(strings.ReplaceAll(string(v), "-", " ")) }

func (v Verdict) style() page.Style {
	return cmp.Or(map[Verdict]page.Style{Pass: page.Green, Inconclusive: page.Yellow}[v], page.Red)
}

func (r *Report) writeVerdict(p *page.Page) {
	label := r.Verdict.label() + "  "
	p.Paragraph(r.Verdict.style(), label, r.Summary)
	for _, line := range r.verdictDetails() {
		p.Paragraph(page.Normal, strings.Repeat(" ", len(label)), line)
	}
	p.Blank()
	if r.Workload != nil {
		p.Paragraph(page.Faint, "rollout  ", r.describeRollout())
	}
	if r.Rollout != nil && len(r.Rollout.Changes) > 0 {
		p.Paragraph(page.Faint, "changed  ", strings.Join(r.Rollout.Changes, "; "))
	}
	p.Paragraph(page.Faint, "load     ", r.describeLoad())
	if path := r.describePath(); path != "" {
		p.Paragraph(page.Faint, "path     ", path)
	}
	if r.reachIs(reach.Shown) {
		p.Paragraph(page.Faint, "reach    ", "shown. "+r.Reach.Evidence)
	}
}

// verdictDetails are the sentences that belong right under the summary.
func (r *Report) verdictDetails() []string {
	var details []string
	if r.Verdict == Pass && r.reachIs(reach.Assumed) {
		details = append(details, r.Reach.Evidence)
	}
	details = append(details, r.limitsOfPass()...)
	switch {
	case r.Verdict == Pass:
		missed := fmt.Sprintf("This rate could have missed an outage shorter than %s", words.Seconds(r.Resolution.Service))
		if r.Resolution.Pod > 0 {
			missed += fmt.Sprintf(", or than %s in one pod", words.Seconds(r.Resolution.Pod))
		}
		details = append(details, missed+".")
	case r.Verdict == RolloutFailed && r.Rollout != nil:
		details = append(details, r.Rollout.Message)
	case r.Verdict == Fail && r.Requests.Dropped > 0 && !slices.Equal(r.OverBudget, []string{overCount(r.Requests.Dropped, 0)}):
		details = append(details, "Over budget: "+strings.Join(r.OverBudget, "; ")+".")
	}
	if connections := r.describeConnections(); connections != "" && r.Reason != recording.DeadBaseline {
		details = append(details, connections)
	}
	if retries := r.describeRetries(); retries != "" {
		details = append(details, retries)
	}
	return details
}

// limitsOfPass returns the notes that qualify a pass. They are printed right under the summary.
func (r *Report) limitsOfPass() []string {
	if r.Verdict != Pass || r.Reach == nil {
		return nil
	}
	return r.Reach.Limits
}

func (r *Report) describeRollout() string {
	text := fmt.Sprintf("%s in %s, trigger: %s; ", r.Workload, r.Workload.Namespace, r.Workload.Trigger)
	if r.Rollout == nil || r.Rollout.State == "not-started" {
		return text + "not started"
	}
	text += fmt.Sprintf("%s after %s; ", r.Rollout.State, words.Seconds(r.Rollout.Seconds))
	if r.Rollout.FewestReady == 0 {
		return text + "the Service was empty for " + words.Seconds(r.Rollout.EmptySeconds)
	}
	return text + "never under " + words.Count(r.Rollout.FewestReady, "ready pod")
}

func (r *Report) describeLoad() string {
	more := ""
	if r.Load.Targets > 1 {
		more = fmt.Sprintf(" and %d more", r.Load.Targets-1)
	}
	return fmt.Sprintf("%s %s%s, %g a second, from %s", r.Load.Method, r.Load.URL, more, r.Load.Rate, r.Load.From)
}

// explained returns the findings, unless there was no rollout for them to be about.
func (r *Report) explained() []Finding {
	if r.Rollout == nil || r.Reason == recording.DeadBaseline || r.Reason == recording.LoadMissedPods && r.Rollout.State == "not-started" {
		return nil
	}
	return r.Findings
}

func (r *Report) writeFindings(p *page.Page) {
	for i, finding := range r.explained() {
		p.Heading(fmt.Sprintf("%d. %s", i+1, r.headline(finding)))
		p.Paragraph(page.Faint, "   why  ", finding.Evidence+finding.describeAlternatives())
		p.Paragraph(page.Faint, "   fix  ", finding.Fix)
	}
	if patch := r.patchText(); patch != "" {
		p.Heading(patchTitle)
		for line := range strings.Lines(patch) {
			p.Line(page.Normal, "   "+strings.TrimSuffix(line, "\n"))
		}
	}
}

const patchTitle = "One patch for all of this, which --write-patch saves for 'kubectl patch --patch-file':"

// patchText is the run's patch in YAML, or "" if there is none to show.
func (r *Report) patchText() string {
	if len(r.explained()) == 0 {
		return ""
	}
	return patchYAML(r.Patch)
}

func (r *Report) headline(f Finding) string { return f.Cause + ": " + r.describeShare(f) }

func (r *Report) describeShare(f Finding) string {
	share := fmt.Sprintf("%s (%s)", words.Count(f.Dropped, "drop"), words.Percent(f.Dropped, r.Requests.Dropped))
	return strings.TrimSuffix(share+", "+f.Basis, ", ")
}

func (f Finding) describeAlternatives() string {
	var text string
	for _, other := range stats.ByCount(f.Alternatives) {
		text += fmt.Sprintf(" For %s of these, %s fits as well.", words.Number(f.Alternatives[other]), other)
	}
	return text
}

func patchYAML(patch map[string]any) string {
	if patch == nil {
		return ""
	}
	// It holds only maps, lists, strings and numbers, and WriteJSON escapes what YAML does not allow, so neither can fail.
	var encoded bytes.Buffer
	_ = words.WriteJSON(&encoded, patch)
	text, _ := yaml.JSONToYAML(encoded.Bytes())
	return string(text)
}

// remarks are the notes, blind intervals and risks that no finding has already covered.
func (r *Report) remarks() []string {
	var remarks []string
	for _, gap := range r.Blind {
		remarks = append(remarks, fmt.Sprintf("The watch was blind from %.1f s to %.1f s. Load went on, but what pods did then is timed less exactly.",
			gap.From, gap.To))
	}
	for _, note := range r.Notes {
		if !slices.Contains(r.limitsOfPass(), note) {
			remarks = append(remarks, note)
		}
	}
	if r.Requests.Unsent > 0 {
		remarks = append(remarks, fmt.Sprintf("The prober could not send or time %s, counted apart from the drops.", words.Count(r.Requests.Unsent, "request")))
	}
	for _, risk := range r.Risks {
		if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Cause == risk.Cause }) {
			remarks = append(remarks, "Risk: "+risk.Text)
		}
	}
	return remarks
}

// Plain makes text from a cluster or a server safe to print on one line of a terminal.
func Plain(text string) string { return words.Plain(text) }
