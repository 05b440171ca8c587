package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/advice"
	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Analyze works out what a recording means. It fails only if the recording cannot be read.
func Analyze(rec *recording.Recording) (*Report, error) {
	run, err := timeline.Build(rec)
	if err != nil {
		return nil, err
	}
	requestPath := path.Trace(run)
	drops, findings := cause.Diagnose(requestPath)
	return newReport(requestPath, drops, findings), nil
}

func newReport(p *path.Path, drops []cause.Drop, findings []cause.Finding) *Report {
	run := p.Run
	total := groupOf("", &run.Total)
	r := &Report{
		Version: 1, Name: run.Name, Started: run.Started, Seconds: seconds(run.Length),
		Load: describeLoad(run), Settings: settingsOf(run),
		Requests: Requests{Sent: total.Sent, OK: total.Sent - total.Dropped, Dropped: total.Dropped},
		Errors:   total.Errors, Latency: total.Latency,
		LongestOutage: seconds(longestOutage(run)), Resolution: resolutionOf(run),
		Notes: slices.Clone(run.Notes), Connections: connectionsOf(run.Turnover), run: run, path: p, drops: drops,
	}
	for _, count := range run.Unsent {
		r.Requests.Unsent += count
	}
	r.addGroups(run)
	r.addFindings(p, findings)
	r.addDrops(run, drops)
	if run.Workload != nil {
		r.addRollout(run, drops)
		r.addPath(p)
	}
	r.judge(run)
	return r
}

// Causes lists every cause that a finding can have.
func Causes() []string { return cause.Names() }

// Risks lists the causes that a workload's spec makes likely. It needs no recording.
func Risks(kind string, status recording.Status, pod recording.PodSpec) []Risk {
	return risksOf(&recording.Workload{Kind: kind}, status, pod)
}

func risksOf(w *recording.Workload, status recording.Status, pod recording.PodSpec) (risks []Risk) {
	advice.Risks(w.DescribeKind(), status, pod, func(cause, text string) { risks = append(risks, Risk{cause, text}) })
	return risks
}

func seconds(d time.Duration) float64 { return math.Round(d.Seconds()*1e3) / 1e3 }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }

func intervalOf(span timeline.Span) Interval { return Interval{seconds(span.From), seconds(span.To)} }

func groupOf(name string, tally *timeline.Tally) Group {
	quantile := func(q float64) float64 { return milliseconds(tally.Latency.Quantile(q)) }
	group := Group{Name: name, Sent: tally.Sent, Dropped: tally.Dropped, Errors: map[string]int{}}
	group.Latency = Latency{quantile(0.5), quantile(0.9), quantile(0.99), milliseconds(tally.Latency.Max)}
	maps.Copy(group.Errors, tally.Errors)
	return group
}

func describeLoad(run *timeline.Run) Load {
	load := Load{
		Targets: len(run.Load.Targets), Protocol: run.Load.Protocol, Rate: run.Load.Rate, From: run.Load.From,
		MaxLag: milliseconds(run.MaxLag),
	}
	if load.Targets > 0 {
		load.Method, load.URL = run.Load.Targets[0].Method, run.Load.Targets[0].URL
	}
	return load
}

func (r *Report) addGroups(run *timeline.Run) {
	for i, phase := range run.Phases {
		r.Phases = append(r.Phases, Phase{groupOf(phase.Name, &run.ByPhase[i]), intervalOf(phase.Span)})
	}
	lanes := slices.Sorted(maps.Keys(run.ByLane))
	r.Lanes = mapEach(lanes, func(lane recording.Lane) Group { return groupOf(lane.String(), run.ByLane[lane]) })
	for _, node := range slices.Sorted(maps.Keys(run.ByNode)) {
		if node != "" {
			r.Nodes = append(r.Nodes, groupOf(node, run.ByNode[node]))
		}
	}
	if run.OldRevision.Sent > 0 && run.NewRevision.Sent > 0 {
		r.Revisions = []Group{groupOf("old", &run.OldRevision), groupOf("new", &run.NewRevision)}
	}
}

const inferred = "inferred"

func basisOf(seen bool) string {
	if seen {
		return "seen"
	}
	return inferred
}

func (r *Report) addFindings(p *path.Path, findings []cause.Finding) {
	fixes, patch := advice.For(p, findings)
	r.Findings, r.Patch = make([]Finding, len(findings)), patch
	for i, f := range findings {
		r.Findings[i] = Finding{
			Cause: f.Cause, Dropped: len(f.Drops), Share: float64(len(f.Drops)) / float64(r.Requests.Dropped),
			Pods: namesOf(f.Pods), Basis: basisOf(f.Seen), Evidence: f.Evidence, Alternatives: f.Alternatives,
			Fix: fixes[i].Text, Patch: fixes[i].Patch, Sleeps: fixes[i].Sleeps, Outlast: seconds(fixes[i].Outlast),
		}
	}
}

func mapEach[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func namesOf(pods []*timeline.Pod) []string {
	return mapEach(pods, func(pod *timeline.Pod) string { return pod.Name })
}

func longestOutage(run *timeline.Run) (longest time.Duration) {
	var began time.Duration
	for i, drop := range run.Drops {
		if i == 0 || drop.Start-run.Drops[i-1].Start >= max(time.Second, 3*run.Interval()/2) {
			began = drop.Start
		}
		longest = max(longest, drop.Start-began+run.Interval())
	}
	return longest
}

func resolutionOf(run *timeline.Run) Resolution {
	resolution := Resolution{Service: max(0.001, seconds(run.Interval()+run.MaxLag))}
	// Only a load-balanced request can show that the route to one pod is wrong.
	if sums := run.During(timeline.Span{To: run.Length}); run.UsualReady > 1 && sums.Balanced > 0 {
		needed := math.Log(0.05) / math.Log(1-1/float64(run.UsualReady))
		every := run.Interval().Seconds() * float64(sums.OK) / float64(sums.Balanced)
		resolution.Pod = max(resolution.Service, math.Round(needed*every*1e3)/1e3)
	}
	return resolution
}

// EachLatency gives the latencies of the good requests by phase, each within 1%.
// A report that was read back from JSON has none.
func (r *Report) EachLatency(yield func(phase string, latency time.Duration, count int)) {
	if r.run == nil {
		return
	}
	for i, phase := range r.run.Phases {
		r.run.ByPhase[i].Latency.Each(func(latency time.Duration, count int) { yield(phase.Name, latency, count) })
	}
}

// Connections counts how the reuse lane's HTTP/2 or WebSocket connections ended.
type Connections struct {
	// Closed counts those that the server ended with GOAWAY or a clean close frame, and Cut the rest that it ended.
	Closed int `json:"closed"`
	Cut    int `json:"cut"`
	// Resent counts the requests that the server did not process, and that were sent once more.
	Resent int `json:"resent"`
	// Reconnected counts the closed WebSockets that were opened again, and StillAway those that were not.
	Reconnected int `json:"reconnected,omitempty"`
	StillAway   int `json:"stillAway,omitempty"`
	// MeanReconnect and MaxReconnect are milliseconds from the end of one to the handshake of the next.
	MeanReconnect float64 `json:"meanReconnectMs,omitempty"`
	MaxReconnect  float64 `json:"maxReconnectMs,omitempty"`
}

// connectionsOf is nil when the server ended no such connection.
func connectionsOf(sum recording.Turnover) *Connections {
	if sum == (recording.Turnover{}) {
		return nil
	}
	return &Connections{
		Closed: sum.Closed, Cut: sum.Cut, Resent: sum.Resent, Reconnected: sum.Reconnected, StillAway: sum.StillAway,
		MeanReconnect: milliseconds(sum.Away / time.Duration(max(1, sum.Reconnected))), MaxReconnect: milliseconds(sum.LongestAway),
	}
}

func (r *Report) describeConnections() string {
	c := r.Connections
	if c == nil {
		return ""
	}
	kind, how, unprocessed := "kept connection", "after GOAWAY", "that it had not taken"
	webSocket := path.Protocol(r.Load.Protocol).IsWebSocket()
	if webSocket {
		kind, how, unprocessed = "held WebSocket", "cleanly", "that crossed a clean close"
	}
	sentences := []string{fmt.Sprintf("The server closed %s %s, and cut %s.", words.Count(c.Closed, kind), how, words.Number(c.Cut))}
	if c.Cut > 0 && r.Requests.Dropped == 0 && !webSocket {
		sentences = append(sentences, "No request was on those at the time: with slower requests or a higher rate, some would be dropped.")
	}
	if c.Reconnected > 0 {
		sentences = append(sentences, fmt.Sprintf("Reconnecting took %s on average and %s at worst.",
			words.Seconds(c.MeanReconnect/1e3), words.Seconds(c.MaxReconnect/1e3)))
	}
	if c.StillAway > 0 {
		sentences = append(sentences, fmt.Sprintf("%s had not reconnected when load ended.", words.Number(c.StillAway)))
	}
	if c.Resent > 0 {
		sentences = append(sentences, fmt.Sprintf("%s %s went out once more, on a new connection.", words.Count(c.Resent, "request"), unprocessed))
	}
	return strings.Join(sentences, " ")
}
