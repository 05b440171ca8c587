// Package recording holds what happened during a run, as plain data, and the file format for it.
//
// Every time is a duration since Header.Started, on the prober's monotonic clock.
// A recording holds no credentials, request header values, query values or environment values.
package recording

import (
	"fmt"
	"time"
)

// Header says what was run.
type Header struct {
	Started time.Time `json:"started"`
	// Tool is the version of rollprobe that made the recording.
	Tool string `json:"tool,omitempty"`
	// Name is the scenario's name, if it has one.
	Name string `json:"name,omitempty"`
	Load Load   `json:"load"`
	// Workload is the first of the run's workloads, and Others are the rest. It is nil when load ran alone.
	Workload *Workload   `json:"workload,omitempty"`
	Others   []*Workload `json:"others,omitempty"`
	Budget   Budget      `json:"budget"`
}

// Workloads lists the run's workloads, in the order by which Fact.Workload counts them.
func (h Header) Workloads() []*Workload {
	if h.Workload == nil {
		return nil
	}
	return append([]*Workload{h.Workload}, h.Others...)
}

// Load describes the traffic.
type Load struct {
	Protocol string   `json:"protocol"`
	Targets  []Target `json:"targets"`
	// Rate is in requests a second, all lanes together.
	Rate            float64       `json:"rate"`
	Connections     string        `json:"connections"`
	ResponseTimeout time.Duration `json:"responseTimeout"`
	From            string        `json:"from"`
	Route           Route         `json:"route,omitempty"`
	// Via names the object that load was sent to, such as service/web:80.
	Via string `json:"via,omitempty"`
	// Limits say where the load can reach only some pods, or does not take the users' path.
	Limits []string `json:"limits,omitempty"`
	// ExpectsBody is set when a good answer had to hold some text, which is not recorded.
	ExpectsBody bool `json:"expectsBody,omitempty"`
	// Marker is what the run's requests carried before their numbers, so that they can be found in a proxy's log.
	Marker string `json:"marker,omitempty"`
}

// Target is one kind of request. Its URL has no password and no query values.
type Target struct {
	Method string `json:"method"`
	URL    string `json:"url"`
	// HasBody is set when it has a body or a message, which is not recorded.
	HasBody bool `json:"hasBody,omitempty"`
}

// Route says what lies between the prober and the workload's pods.
type Route string

const (
	// Direct means that each connection ends at one of the pods.
	Direct Route = "direct"
	// Proxied means that connections end at a proxy, which makes its own.
	Proxied Route = "proxied"
	// UnknownRoute means that either may hold.
	UnknownRoute Route = "unknown"
)

// Workload names what was rolled, and how.
type Workload struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// Service is the one whose endpoints were watched. It is empty when none selects the pods.
	Service string `json:"service,omitempty"`
	// Headless is set when that Service has no ClusterIP, and PublishesNotReady when it routes to pods that are not ready.
	Headless          bool   `json:"headless,omitempty"`
	PublishesNotReady bool   `json:"publishesNotReady,omitempty"`
	Trigger           string `json:"trigger"`
	// Kubernetes is the API server's version.
	Kubernetes string `json:"kubernetes,omitempty"`
	// KindInfo is missing from early recordings: read it through DescribeKind.
	KindInfo Kind `json:"kindInfo,omitzero"`
}

// HasSleepAction reports whether the cluster's preStop hooks can sleep without a program in the image.
func (w *Workload) HasSleepAction() bool {
	var minor int
	if w != nil {
		_, _ = fmt.Sscanf(w.Kubernetes, "v1.%d", &minor) // an unknown version counts as old
	}
	return minor >= 30
}

// Budget is what a run may cost and still pass. A nil or zero limit does not apply,
// except that with no limit on drops at all, none is allowed.
type Budget struct {
	MaxDropped *int `json:"maxDropped,omitempty"`
	// MaxDroppedRatio is a share of the requests sent, from 0 to 1.
	MaxDroppedRatio *float64       `json:"maxDroppedRatio,omitempty"`
	MaxDroppedIn    map[string]int `json:"maxDroppedIn,omitempty"`
	MaxOutage       time.Duration  `json:"maxOutage,omitempty"`
	// MaxP99Ratio limits the rollout's 99th percentile latency, as a multiple of the baseline's.
	MaxP99Ratio    float64       `json:"maxP99Ratio,omitempty"`
	MaxRolloutTime time.Duration `json:"maxRolloutTime,omitempty"`
	// RequireReach allows no pass without evidence that the load reached the pods.
	RequireReach bool `json:"requireReach,omitempty"`
}

// LimitsDrops reports whether any limit on drops is set.
func (b Budget) LimitsDrops() bool {
	return b.MaxDropped != nil || b.MaxDroppedRatio != nil || len(b.MaxDroppedIn) > 0 || b.MaxOutage != 0
}

// The phases of a rollout, in order.
const (
	Baseline = "baseline"
	ScaleUp  = "scale-up"
	Replace  = "replace"
	Drain    = "drain"
	Settle   = "settle"
)

// Lane is the way in which a request gets its connection.
type Lane uint8

const (
	// NewLane opens a connection for each request.
	NewLane Lane = iota
	// ReuseLane keeps connections open.
	ReuseLane
)

func (l Lane) String() string {
	if l == ReuseLane {
		return "reuse"
	}
	return "new"
}

// Stage is how far a request got.
type Stage uint8

const (
	// Connecting means that no connection was made.
	Connecting Stage = iota
	// Waiting means that a connection was made, and nothing of an answer came.
	Waiting
	// Reading means that part of an answer came.
	Reading
	// Answered means that a whole answer came.
	Answered
)

// The errors that every protocol shares. An unexpected status is "http-" and its number.
const (
	Refused     = "refused"
	Reset       = "reset"
	EOF         = "eof"
	Truncated   = "truncated"
	Timeout     = "timeout"
	Unreachable = "unreachable"
	TLS         = "tls"
	DNS         = "dns"
	Assertion   = "assertion"
	Malformed   = "malformed"
)

// The errors of HTTP/2, gRPC and WebSocket. An unexpected gRPC status is "grpc-" and its name,
// as in grpc-unavailable.
const (
	// H2Reset means that the server reset the stream.
	H2Reset = "h2-reset"
	// H2GoAway means that it ended the connection with an error code, during a stream that it had accepted.
	H2GoAway = "h2-goaway"
	// H2Refused means that it refused the stream, also on a second connection.
	H2Refused      = "h2-refused"
	GRPCNotServing = "grpc-not-serving"
	// WSCut means that a WebSocket ended with no close frame, WSError that it was closed with an
	// error code, and WSClosed that it was closed cleanly with a request unanswered.
	WSCut    = "ws-cut"
	WSError  = "ws-error"
	WSClosed = "ws-closed"
)

// ProberStalled is the error of an unsent request that was too far overdue, or timed out while the prober was behind.
const ProberStalled = "prober-stalled"

// Why a gRPC message that was given as JSON went unsent.
const (
	NoReflection = "no-reflection"
	BadMessage   = "bad-message"
)

const (
	// AfterGoAway is the Detail of a stream that was cut although the server had begun to stop gracefully.
	AfterGoAway = "the server sent GOAWAY, and closed before it had answered"
	// OtherHeaders is the Detail of a good answer whose header names differ from those of its target's first.
	OtherHeaders = "other headers than the first answer"
	// HealthCheck is the path of gRPC's standard health check.
	HealthCheck = "/grpc.health.v1.Health/Check"
)

// Request is one request and its outcome. Times are stored to the microsecond.
type Request struct {
	Seq uint64
	// Due is when the pacer wanted it sent. Latency counts from here.
	Due, Start, End time.Duration
	// ConnectionAge is how long its connection had been open, to the millisecond.
	ConnectionAge time.Duration
	Lane          Lane
	Stage         Stage
	// Reused is set when its connection had carried an earlier request.
	Reused bool
	// Unsent is set when the prober itself failed. Such a request is neither good nor dropped.
	Unsent bool
	// StaleNAT is set when the kernel sent it by a conntrack entry left from an earlier connection.
	StaleNAT          bool
	Status            int
	BytesIn, BytesOut uint64
	// Target indexes Load.Targets.
	Target int
	// Source is the index of the Sender that sent it.
	Source int
	// Error is empty for a good request. Detail says more.
	Error, Detail string
	// Pod is the name that the application gave, and Peer the address that the connection reached.
	Pod, Peer string
	// Port is the source port of a dropped request's connection, or 0.
	Port int
	// Author says who wrote an answer with an unexpected status: Application, a proxy's name, or "" if that is not known.
	Author string
}

// Dropped reports whether the request was sent and failed.
func (r Request) Dropped() bool { return r.Error != "" && !r.Unsent }

// LateAfter is how long after its due time a request may start without being late.
const LateAfter = 100 * time.Millisecond

// TooManyLate reports whether so many of the requests sent were late that the rate was not held.
func TooManyLate(late, sent int) bool { return late > max(1, sent/20) }

// These are for the exporter, whose endless load is split into recordings.
const (
	// Steady is the phase of a request that was due in no rollout.
	Steady = "steady"
	// BetweenRollouts is the Workload.Trigger of a recording that holds no rollout.
	// Its Trigger fact, if it has one, marks when pods began to change for another reason.
	BetweenRollouts = "between rollouts"
	// JoinedLate is the End.Abort of a rollout that had begun before the load.
	JoinedLate = "joined-late"
)

// Kind is what must be known about a kind of workload to write a patch for it.
type Kind struct {
	APIVersion string `json:"apiVersion"`
	// maxSurge and maxUnavailable are under spec.<Strategy>.<Limits>.
	Strategy string `json:"strategy"`
	Limits   string `json:"limits"`
	// Type is the strategy's type that has those limits. It is empty where the Limits field itself chooses the strategy.
	Type string `json:"type,omitempty"`
	// Excludes is a field of the strategy that must be removed when Type is set.
	Excludes string `json:"excludes,omitempty"`
	// NoSurge is set when a pod always stops before its successor starts.
	NoSurge bool `json:"noSurge,omitempty"`
}

// earlyKinds serves the recordings that were made before a Workload described its kind. No kind is ever added.
var earlyKinds = map[string]Kind{
	"Deployment":       {"apps/v1", "strategy", "rollingUpdate", "RollingUpdate", "", false},
	"StatefulSet":      {"apps/v1", "updateStrategy", "rollingUpdate", "RollingUpdate", "", true},
	"DaemonSet":        {"apps/v1", "updateStrategy", "rollingUpdate", "RollingUpdate", "", false},
	"DeploymentConfig": {"apps.openshift.io/v1", "strategy", "rollingParams", "Rolling", "recreateParams", false},
	"Rollout":          {"argoproj.io/v1alpha1", "strategy", "canary", "", "", false},
}

// DescribeKind returns the description of w's kind, which is zero if there is none.
func (w *Workload) DescribeKind() Kind {
	switch {
	case w == nil:
		return Kind{}
	case w.KindInfo != Kind{}:
		return w.KindInfo
	}
	return earlyKinds[w.Kind]
}
