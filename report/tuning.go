package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/page"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Tuning is the result of a search for settings that end the drops. Its JSON form is what 'rollprobe tune -o json' prints.
type Tuning struct {
	Version  int       `json:"version"`
	Verdict  Verdict   `json:"verdict"`
	Summary  string    `json:"summary"`
	Workload *Workload `json:"workload"`
	Trials   []Trial   `json:"trials"`
	// Patch is a strategic merge patch, and is empty when nothing is to change. Unless the verdict
	// is a pass, it fixes only some of the causes.
	Patch map[string]any `json:"patch"`
	// Margin says what was added for safety.
	Margin string `json:"margin,omitempty"`
	// Remaining is the largest cause that the search could not fix.
	Remaining *Finding `json:"remaining,omitempty"`
	// Rollouts counts every rollout that the search caused, measured or not.
	Rollouts int `json:"rollouts"`
	// Left says in what state the search left the workload.
	Left string `json:"left"`
	// APIVersion is the workload's, for the patch file. If it is empty, it is looked up by the name of the kind.
	APIVersion string `json:"-"`
}

// Trial is one measured rollout of a tuning.
type Trial struct {
	// Purpose is measure, fix, trim, confirm or try.
	Purpose string `json:"purpose"`
	// Settings says how the trial's settings differ from the workload's own.
	Settings     string  `json:"settings"`
	Verdict      Verdict `json:"verdict"`
	Sent         int     `json:"sent"`
	Dropped      int     `json:"dropped"`
	Cause        string  `json:"cause,omitempty"`
	ReplacedPods int     `json:"replacedPods"`
	Seconds      float64 `json:"rolloutSeconds"`
}

// Trial summarizes the report as one trial of a tuning.
func (r *Report) Trial(purpose, settings string) Trial {
	trial := Trial{Purpose: purpose, Settings: settings, Verdict: r.Verdict, Sent: r.Requests.Sent, Dropped: r.Requests.Dropped, Cause: r.Reason}
	if r.Verdict == Fail && len(r.Findings) > 0 {
		trial.Cause = r.Findings[0].Cause
	}
	if r.Rollout != nil {
		trial.ReplacedPods, trial.Seconds = r.Rollout.ReplacedPods, r.Rollout.Seconds
	}
	return trial
}

// confirmations are the passed trials at the end that were run only to confirm the result.
func (t *Tuning) confirmations() []Trial {
	first := len(t.Trials)
	for first > 0 && t.Trials[first-1].Purpose == "confirm" && t.Trials[first-1].Verdict == Pass {
		first--
	}
	return t.Trials[first:]
}

func (t *Tuning) remarks() (remarks [][2]string) {
	add := func(label, format string, args ...any) {
		remarks = append(remarks, [2]string{label, fmt.Sprintf(format, args...)})
	}
	if t.Remaining != nil {
		add("why", "%s", t.Remaining.Evidence)
		add("fix", "%s", t.Remaining.Fix)
	}
	if t.Margin != "" {
		add("margin", "%s", t.Margin)
	}
	if clean := t.confirmations(); t.Verdict == Pass && len(clean) > 0 {
		var seconds float64
		var pods, sent int
		for _, trial := range clean {
			seconds, pods, sent = seconds+trial.Seconds/float64(len(clean)), pods+trial.ReplacedPods, sent+trial.Sent
		}
		if len(t.Patch) > 0 {
			add("cost", "A rollout takes %s with the patch, against %s without.", words.Seconds(seconds), words.Seconds(t.Trials[0].Seconds))
		}
		// ruledOut is the fault rate, in percent, above which so many clean outcomes have a chance under 5%.
		ruledOut := func(count int) float64 { return 100 * (1 - math.Pow(0.05, 1/float64(max(1, count)))) }
		add("proof", "%s in a row passed, with %s and %s. At 95%% confidence that rules out a fault in over %.0f%% of rollouts, "+
			"or in over %.0f%% of pod stops if those are independent. It proves nothing of other paths to the pods, "+
			"such as a cloud load balancer, of heavier load, slower requests or a busier cluster.",
			words.Count(len(clean), "rollout"), words.Count(pods, "pod stop"), words.Count(sent, "request"), ruledOut(len(clean)), ruledOut(pods))
	}
	add("left", "%s It was rolled %s.", t.Left, words.Count(t.Rollouts, "time"))
	return remarks
}

func (t *Tuning) trialRows() [][]string {
	rows := [][]string{{"Trial", "Purpose", "Drops", "Cause", "Rollout", "Settings"}}
	for i, trial := range t.Trials {
		rows = append(rows, []string{strconv.Itoa(i + 1), trial.Purpose, words.Number(trial.Dropped), trial.Cause, words.Seconds(trial.Seconds), trial.Settings})
	}
	return rows
}

// patchFile includes the object's kind and name, which kustomize needs and kubectl patch allows.
func (t *Tuning) patchFile() (title, text string) {
	title = "The patch, for 'kubectl patch --patch-file' or kustomize"
	if t.Verdict != Pass {
		title = "This patch mends the other causes"
	}
	const builtIn = "apps/v1"
	version := cmp.Or(t.APIVersion, (&recording.Workload{Kind: t.Workload.Kind}).DescribeKind().APIVersion, builtIn)
	if version != builtIn {
		title = "The change, to merge into the manifest or give to 'rollprobe run --patch'"
	}
	return title, patchYAML(map[string]any{
		"apiVersion": version, "kind": t.Workload.Kind, "metadata": map[string]any{"name": t.Workload.Name}, "spec": t.Patch["spec"],
	})
}

// WriteJSON writes the tuning as one JSON object.
func (t *Tuning) WriteJSON(w io.Writer) error { return words.WriteJSON(w, t) }

// WriteText writes the tuning for a terminal of 100 columns. Lines of the patch are never shortened.
func (t *Tuning) WriteText(w io.Writer, color bool) error {
	p := &page.Page{Color: color}
	p.Paragraph(t.Verdict.style(), t.Verdict.label()+"  ", t.Summary)
	p.Table("rlrlrl", t.trialRows())
	p.Blank()
	for _, remark := range t.remarks() {
		p.Paragraph(page.Faint, fmt.Sprintf("%-8s", remark[0]), remark[1])
	}
	if len(t.Patch) > 0 {
		title, text := t.patchFile()
		p.Heading(title + ":")
		p.Blank()
		p.Code(text)
	}
	return p.Flush(w)
}

// WriteMarkdown writes the tuning for a pull request.
func (t *Tuning) WriteMarkdown(w io.Writer) error {
	m := &markdown{}
	m.block("## rollprobe tune: %s", t.Verdict.label())
	m.block("%s", t.Summary)
	m.table("rlrlrl", t.trialRows())
	for _, remark := range t.remarks() {
		m.block("**%s:** %s", remark[0], remark[1])
	}
	if len(t.Patch) > 0 {
		title, text := t.patchFile()
		m.block("%s:", title)
		m.code("yaml", text)
	}
	return m.flush(w)
}
