package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Path is what the run showed of the way from the prober to the pods. Each field is absent where it was not measured.
type Path struct {
	// RoundTrip is the network's, in milliseconds, to where the load's connections end.
	RoundTrip float64 `json:"roundTripMs,omitempty"`
	// AddsPods and DropsPods are the longest that the proxy in front took to use a new pod, and to give up a stopping one.
	AddsPods  *float64 `json:"addsPodsAfterSeconds,omitempty"`
	DropsPods *float64 `json:"dropsPodsAfterSeconds,omitempty"`
	// ErrorAuthors counts the error pages by who wrote them: "application", or a proxy's name.
	ErrorAuthors map[string]int `json:"errorAuthors,omitempty"`
	// SavedByRetry counts the good requests whose first attempt failed, by the proxy's log.
	SavedByRetry int `json:"savedByRetry,omitempty"`
}

func (r *Report) addPath(p *path.Path) {
	r.Path = &Path{RoundTrip: milliseconds(p.RoundTrip), SavedByRetry: p.Retried, ErrorAuthors: map[string]int{}}
	adds, drops := p.FrontLags()
	if adds == timeline.Never && p.Unregistered.Ended && slices.ContainsFunc(p.Drops, func(d path.Drop) bool { return d.Symptom == path.NoPod }) {
		adds = p.Unregistered.To - p.FirstNewReady
	}
	r.Path.AddsPods, r.Path.DropsPods = secondsIf(adds, true), secondsIf(drops, true)
	for _, d := range p.Drops {
		if d.Author != "" {
			r.Path.ErrorAuthors[d.Author]++
		}
	}
	if len(r.Path.ErrorAuthors) == 0 {
		r.Path.ErrorAuthors = nil
	}
	for _, log := range p.AccessLogs {
		if log.Problem != "" {
			r.Notes = append(r.Notes, fmt.Sprintf("The access log of %s: %s.", log.Source, strings.TrimSuffix(log.Problem, ".")))
		}
	}
	if p.Proxied && slices.ContainsFunc(p.AccessLogs, func(log recording.AccessLog) bool { return len(log.Upstreams) > 0 }) && r.Path.DropsPods == nil && r.Path.AddsPods == nil {
		r.Notes = append(r.Notes, "The access log names none of the pods, as when a proxy sends to the Service's address.")
	}
	if missing := missingEvidence(p); len(missing) > 0 && slices.ContainsFunc(r.explainedCauses(), isInferred) {
		r.Notes = append(r.Notes, "An inferred cause rests on timing. To see it: "+strings.Join(missing, "; ")+".")
	}
}

// secondsIf is nil for a time that was not seen.
func secondsIf(t time.Duration, seen bool) *float64 {
	if !seen || t >= timeline.Never {
		return nil
	}
	return new(seconds(t))
}

func isInferred(f Finding) bool { return f.Basis == inferred }

// explainedCauses leaves out the findings that no evidence about the pods would settle.
func (r *Report) explainedCauses() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Cause == "background" })
}

// missingEvidence lists the ways to get the evidence that a run lacked.
func missingEvidence(p *path.Path) (ways []string) {
	if p.Proxied && len(p.AccessLogs) == 0 {
		ways = append(ways, "give the proxy's log to --access-log")
	}
	if !slices.ContainsFunc(p.Pods, func(pod *timeline.Pod) bool { return len(pod.Inside) > 0 }) {
		ways = append(ways, "let --witness look inside the pods"+parenthesis(p.InsideProblem))
	}
	return ways
}

func parenthesis(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

// describePath is empty where nothing about the path stands out.
func (r *Report) describePath() string {
	p := cmp.Or(r.Path, &Path{})
	var parts []string
	if p.RoundTrip >= 1 {
		parts = append(parts, "a round trip of "+words.Seconds(p.RoundTrip/1e3))
	}
	if p.AddsPods != nil {
		parts = append(parts, "the front uses a new pod within "+words.Seconds(*p.AddsPods))
	}
	if p.DropsPods != nil {
		parts = append(parts, "the front gives a pod up within "+words.Seconds(*p.DropsPods))
	}
	for _, author := range stats.ByCount(p.ErrorAuthors) {
		count := words.Count(p.ErrorAuthors[author], "error page")
		if author == recording.Application {
			author = "the application"
		}
		parts = append(parts, author+" wrote "+count)
	}
	return strings.Join(parts, "; ")
}

// describeRetries is empty if no request needed a proxy's retry.
func (r *Report) describeRetries() string {
	if r.Path == nil || r.Path.SavedByRetry == 0 {
		return ""
	}
	text := fmt.Sprintf("%s succeeded only by the proxy's retry: a POST would have been lost.", words.Count(r.Path.SavedByRetry, "request"))
	stopping := 0
	for _, pod := range r.Pods {
		if pod.Deleted != nil {
			stopping += pod.Retried
		}
	}
	if stopping > 0 {
		text += fmt.Sprintf(" %s of them first went to a pod that the rollout stopped, which a longer preStop sleep prevents.", words.Number(stopping))
	}
	return text
}
