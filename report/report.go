// Package report says what a recording means, and writes that out.
// Everything here is a pure function of the recording: there is no cluster, network or clock.
package report

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// Verdict is the outcome of a run.
type Verdict string

// The verdicts.
const (
	Pass          Verdict = "pass"
	Fail          Verdict = "fail"
	Inconclusive  Verdict = "inconclusive"
	RolloutFailed Verdict = "rollout-failed"
)

// ExitCode is the command's exit code for v.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass:
		return 0
	case Fail:
		return 1
	case RolloutFailed:
		return 4
	}
	return 3
}

// Report is the analysis of one recording. Its JSON form is what 'rollprobe -o json' prints,
// and docs/report.md describes each field. Seconds count from Started.
type Report struct {
	Version int     `json:"version"`
	Verdict Verdict `json:"verdict"`
	// Reason is a fixed word for why the verdict is not a pass, and Summary says it in a sentence.
	Reason  string    `json:"reason,omitempty"`
	Summary string    `json:"summary"`
	Name    string    `json:"name,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`

	Workload *Workload `json:"workload,omitempty"`
	Load     Load      `json:"load"`
	// Reach is absent when load ran alone, and in results that were stored without it.
	Reach *Reach `json:"reach,omitempty"`
	// Path is absent in the same cases.
	Path *Path `json:"path,omitempty"`
	// Settings are the things that are likely to differ between two runs, as text.
	Settings map[string]string `json:"settings"`

	Requests Requests       `json:"requests"`
	Errors   map[string]int `json:"errors"`
	Latency  Latency        `json:"latencyMs"`
	// LongestOutage is the longest stretch, in seconds, in which drops came less than a second apart.
	LongestOutage float64 `json:"longestOutageSeconds"`
	// Resolution says how short an outage could have gone unseen.
	Resolution Resolution `json:"resolution"`
	// OverBudget lists the limits that were broken.
	OverBudget []string `json:"overBudget,omitempty"`

	Rollout *Rollout `json:"rollout,omitempty"`
	Phases  []Phase  `json:"phases"`
	Lanes   []Group  `json:"lanes"`
	// Connections is there when the server ended kept HTTP/2 or WebSocket connections.
	Connections *Connections `json:"connections,omitempty"`
	// Nodes splits the requests by the node that an agent sent them from.
	Nodes []Group `json:"nodes,omitempty"`
	// Revisions splits the requests whose pod is known into "old" and "new".
	Revisions []Group `json:"revisions,omitempty"`
	// PodPhases counts the drops by their pod's phase, with "unknown" for those that have no pod.
	PodPhases map[string]int `json:"podPhases"`

	Findings []Finding `json:"findings"`
	// Patch is one strategic merge patch for all of the findings. It is absent when no change of the workload helps.
	Patch map[string]any `json:"patch,omitempty"`
	Risks []Risk         `json:"risks,omitempty"`
	Pods  []Pod          `json:"pods,omitempty"`
	// Blind lists when the watch was disconnected.
	Blind []Interval `json:"blind,omitempty"`
	Notes []string   `json:"notes,omitempty"`

	Bursts        []Burst `json:"bursts"`
	BurstsOmitted int     `json:"burstsOmitted,omitempty"`
	Drops         []Drop  `json:"drops"`
	DropsOmitted  int     `json:"dropsOmitted,omitempty"`

	// These are what timelines, histograms and explanations are made from. A report that was read back from JSON has none.
	run   *timeline.Run
	path  *path.Path
	drops []cause.Drop
}

// Workload names what was rolled.
type Workload struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Trigger   string `json:"trigger"`
}

// Load describes the traffic. URL is that of the first of Targets.
type Load struct {
	Method   string  `json:"method"`
	URL      string  `json:"url"`
	Targets  int     `json:"targets"`
	Protocol string  `json:"protocol"`
	Rate     float64 `json:"rate"`
	From     string  `json:"from"`
	// MaxLag is how late, in milliseconds, the latest request was sent.
	MaxLag float64 `json:"maxLagMs"`
}

// Reach says whether the load reached the workload's pods.
type Reach struct {
	// State is shown, refuted, or assumed where there is no evidence either way.
	State    string `json:"state"`
	Evidence string `json:"evidence"`
	// Limits say where the load could reach only some pods, or did not take the users' path. They are in Notes too.
	Limits []string `json:"limits,omitempty"`
}

// Requests are the totals: Sent = OK + Dropped. Unsent are the prober's own failures, counted apart.
type Requests struct {
	Sent    int `json:"sent"`
	OK      int `json:"ok"`
	Dropped int `json:"dropped"`
	Unsent  int `json:"unsent"`
}

// Latency is of good requests, in milliseconds from when each was due.
type Latency struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// Resolution gives the outages, in seconds, that a run could have missed.
type Resolution struct {
	// Service is the length of an outage of all pods that could fall between two requests.
	Service float64 `json:"serviceSeconds"`
	// Pod is the length of an outage of one pod that would be missed once in 20 times. It is 0 when it is not known.
	Pod float64 `json:"podSeconds,omitempty"`
}

// Group is some part of the requests.
type Group struct {
	Name    string         `json:"name"`
	Sent    int            `json:"sent"`
	Dropped int            `json:"dropped"`
	Errors  map[string]int `json:"errors"`
	Latency Latency        `json:"latencyMs"`
}

// Interval is a stretch of the run, in seconds.
type Interval struct {
	From float64 `json:"fromSeconds"`
	To   float64 `json:"toSeconds"`
}

// Phase is the requests that were due in one rollout phase.
type Phase struct {
	Group
	Interval
}

// Rollout is what became of the rollout.
type Rollout struct {
	// State is complete, stalled or failed, or else unfinished or not-started when the run was cut short.
	State        string `json:"state"`
	Reason       string `json:"reason,omitempty"`
	Message      string `json:"message,omitempty"`
	ReplacedPods int    `json:"replacedPods"`
	// Seconds is from the trigger until the last old pod was gone, or the run ended.
	Seconds float64 `json:"seconds"`
	// FewestReady is the lowest count of ready endpoints from the trigger on, and EmptySeconds how long it was 0.
	FewestReady  int        `json:"fewestReady"`
	EmptySeconds float64    `json:"emptySeconds"`
	Revisions    []Revision `json:"revisions,omitempty"`
	Steps        []Step     `json:"steps,omitempty"`
	// Changes lists what the release changed that affects how pods take traffic, such as "replicas 3 → 1".
	Changes []string `json:"changes,omitempty"`
}

// Revision is a pod template that was rolled out during the run.
type Revision struct {
	Name       string   `json:"name"`
	Images     []string `json:"images,omitempty"`
	Began      float64  `json:"beganSeconds"`
	Superseded bool     `json:"superseded,omitempty"`
}

// Step is a canary step.
type Step struct {
	Name string `json:"name"`
	Interval
	Dropped int `json:"dropped"`
}

// Finding is one cause of drops.
type Finding struct {
	Cause   string `json:"cause"`
	Dropped int    `json:"dropped"`
	// Share is its part of all drops, from 0 to 1.
	Share float64  `json:"share"`
	Pods  []string `json:"pods"`
	// Basis is "seen" where direct evidence shows the cause, and "inferred" where only timing suggests it.
	Basis    string `json:"basis,omitempty"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	// Patch is a strategic merge patch for the workload. It is absent when no change of the manifest helps.
	Patch map[string]any `json:"patch,omitempty"`
	// Sleeps are the preStop sleeps in the fix, in seconds by container. They are there even when an
	// existing hook rules a patch out. Outlast is the time after deletion that a sleep must exceed.
	Sleeps  map[string]int `json:"preStopSeconds,omitempty"`
	Outlast float64        `json:"outlastSeconds,omitempty"`
	// Alternatives counts, by cause, the drops that another cause fits as well.
	Alternatives map[string]int `json:"alternatives,omitempty"`
}

// Risk is a cause that a spec makes likely, whether or not it has dropped a request.
type Risk struct {
	Cause string `json:"cause"`
	Text  string `json:"text"`
}

// Pod is the life of one pod. Times are in seconds, and absent for what was not seen.
type Pod struct {
	Name     string `json:"name"`
	UID      string `json:"uid"`
	Revision string `json:"revision,omitempty"`
	Node     string `json:"node,omitempty"`
	New      bool   `json:"new"`

	Created   *float64 `json:"createdSeconds,omitempty"`
	Ready     *float64 `json:"readySeconds,omitempty"`
	Accepting *float64 `json:"acceptingSeconds,omitempty"`
	Deleted   *float64 `json:"deletedSeconds,omitempty"`
	Unrouted  *float64 `json:"unroutedSeconds,omitempty"`
	// Signalled is inferred from the spec, as the API does not record it.
	Signalled        *float64 `json:"signalledSeconds,omitempty"`
	StoppedAccepting *float64 `json:"stoppedAcceptingSeconds,omitempty"`
	Exited           *float64 `json:"exitedSeconds,omitempty"`
	Gone             *float64 `json:"goneSeconds,omitempty"`
	ExitCode         *int     `json:"exitCode,omitempty"`
	// Dropped counts the drops that name it, and Suspected the ambiguous ones for which it is the likeliest.
	Dropped   int `json:"dropped"`
	Suspected int `json:"suspected,omitempty"`
	// Retried counts the requests that failed at it, and that a proxy's retry saved.
	Retried int `json:"retried,omitempty"`
}

// Attribution ties drops to a pod and a cause. With an ambiguous confidence, Pod is empty
// and the rest describes the first of Candidates.
type Attribution struct {
	Pod        string   `json:"pod"`
	Candidates []string `json:"candidates,omitempty"`
	PodPhase   string   `json:"podPhase"`
	// Event says in words when the drops came, relative to an event in that pod's life.
	Event      string `json:"event"`
	Confidence string `json:"confidence"`
	Cause      string `json:"cause"`
}

// Burst is a series of drops close together, with one error, pod and cause. Its confidence is the lowest of theirs.
type Burst struct {
	Dropped int    `json:"dropped"`
	Error   string `json:"error"`
	Interval
	Attribution
}

// Drop is one dropped request. Time is when it was due.
type Drop struct {
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	Error  string    `json:"error"`
	Detail string    `json:"detail,omitempty"`
	Phase  string    `json:"phase"`
	Lane   string    `json:"lane"`
	// Node is the node that an agent sent it from.
	Node string `json:"node,omitempty"`
	Attribution
	// Alternatives are other causes that fit as well.
	Alternatives []string `json:"alternatives,omitempty"`
}
