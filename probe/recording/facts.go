package recording

import (
	"slices"
	"time"
)

// Fact is one thing seen beside the requests. Exactly one of its pointers is set.
type Fact struct {
	At time.Duration `json:"at"`
	// Initial marks what was already so when the watch began.
	Initial bool `json:"initial,omitempty"`
	// Workload is an index into Header.Workloads, for a fact that a watch saw.
	Workload int `json:"workload,omitempty"`

	Trigger  *Trigger  `json:"trigger,omitempty"`
	Status   *Status   `json:"status,omitempty"`
	Pod      *Pod      `json:"pod,omitempty"`
	Endpoint *Endpoint `json:"endpoint,omitempty"`
	Event    *Event    `json:"event,omitempty"`
	Check    *Check    `json:"check,omitempty"`
	Gap      *Gap      `json:"gap,omitempty"`
	Sender   *Sender   `json:"sender,omitempty"`
	Turnover *Turnover `json:"turnover,omitempty"`
	Counters *Counters `json:"counters,omitempty"`
	Deleted  *Deleted  `json:"deleted,omitempty"`
	Note     *Note     `json:"note,omitempty"`
	End      *End      `json:"end,omitempty"`

	Service    *Service    `json:"service,omitempty"`
	Autoscaler *Autoscaler `json:"autoscaler,omitempty"`
	Inside     *Inside     `json:"inside,omitempty"`
	Accepted   *Accepted   `json:"accepted,omitempty"`
	AccessLog  *AccessLog  `json:"accessLog,omitempty"`
	Logged     *Logged     `json:"logged,omitempty"`
}

// Trigger marks the moment at which the rollout was started, or was seen to start.
type Trigger struct{}

// Status is the workload, as its controller reports it.
type Status struct {
	// Template is a number that changes whenever the pod template does.
	Template int `json:"template"`
	// Revision is the controller's own name for the template, once it has given one.
	Revision string   `json:"revision,omitempty"`
	Images   []string `json:"images,omitempty"`
	// Containers names the template's containers. Any others in a pod were injected.
	Containers []string `json:"containers,omitempty"`
	// Labels are the template's.
	Labels  map[string]string `json:"labels,omitempty"`
	Desired int               `json:"desired"`
	Updated int               `json:"updated"`
	// Available counts the pods that have been ready for MinReady.
	Available int  `json:"available"`
	Complete  bool `json:"complete,omitempty"`
	// Step is the canary step in progress.
	Step string `json:"step,omitempty"`

	Strategy       string        `json:"strategy,omitempty"`
	MaxSurge       string        `json:"maxSurge,omitempty"`
	MaxUnavailable string        `json:"maxUnavailable,omitempty"`
	MinReady       time.Duration `json:"minReady,omitempty"`
}

// Endpoint is a change to one of the Service's endpoints. With no condition set, it takes no traffic.
type Endpoint struct {
	// Pod is a UID, or the address where the endpoint names no pod.
	Pod     string `json:"pod"`
	Ready   bool   `json:"ready,omitempty"`
	Serving bool   `json:"serving,omitempty"`
}

// Event is a Kubernetes event about the workload or one of its pods.
type Event struct {
	// Pod is a UID, and is empty for other objects.
	Pod     string `json:"pod,omitempty"`
	Object  string `json:"object"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	Warning bool   `json:"warning,omitempty"`
	// Age is how old an initial event was, by the cluster's clock.
	Age time.Duration `json:"age,omitempty"`
}

// Check is a connection made straight to a pod or to its Service. The fact's time is when it began.
// When consecutive checks have the same outcome, only some are recorded, including the first and the last.
type Check struct {
	// Pod is empty for a check of the workload's Service, made while the load goes through a proxy in front of it.
	Pod  string        `json:"pod"`
	Port int           `json:"port"`
	Took time.Duration `json:"took"`
	// Asked is set when the load's own request was sent. Otherwise it only connected.
	Asked bool `json:"asked,omitempty"`
	// Error is as for a Request.
	Error string `json:"error,omitempty"`
}

// Gap is an interval, ending at the fact's time, in which a watch was disconnected.
// What happened in it is recorded at its end.
type Gap struct {
	From     time.Duration `json:"from"`
	Resource string        `json:"resource"`
	Reason   string        `json:"reason,omitempty"`
}

// Sender describes a source of load. Several facts with the same index describe the same sender.
type Sender struct {
	Index int    `json:"index"`
	Node  string `json:"node,omitempty"`
	// ClockError bounds the error of its times against the prober's clock.
	ClockError time.Duration `json:"clockError,omitempty"`
	// Software is what the server called itself in X-Powered-By.
	Software string `json:"software,omitempty"`
	// Redirect is where the first redirect led, with no password and no query values.
	Redirect string `json:"redirect,omitempty"`
	// Server is what the first good answer called itself in Server.
	Server string `json:"server,omitempty"`
	// RoundTrip is the shortest time that a TCP handshake took.
	RoundTrip time.Duration `json:"roundTrip,omitempty"`
	// Address is the one that its connections came from.
	Address string `json:"address,omitempty"`
}

// Turnover is what became of the reuse lane's HTTP/2 or WebSocket connections, in the second from
// the fact's time.
type Turnover struct {
	// Closed counts those that the server ended with GOAWAY or a clean close frame, and Cut the rest that it ended.
	Closed int `json:"closed,omitempty"`
	Cut    int `json:"cut,omitempty"`
	// Resent counts the requests, of either lane, that were sent again because the server had not processed them.
	Resent int `json:"resent,omitempty"`
	// Reconnected counts the WebSockets that were reopened. Away is the total time that took, and LongestAway the longest.
	Reconnected int           `json:"reconnected,omitempty"`
	Away        time.Duration `json:"away,omitempty"`
	LongestAway time.Duration `json:"longestAway,omitempty"`
	// StillAway counts those that were still disconnected when load ended.
	StillAway int `json:"stillAway,omitempty"`
}

// Add adds other to t.
func (t *Turnover) Add(other Turnover) {
	*t = Turnover{
		t.Closed + other.Closed, t.Cut + other.Cut, t.Resent + other.Resent, t.Reconnected + other.Reconnected,
		t.Away + other.Away, max(t.LongestAway, other.LongestAway), t.StillAway + other.StillAway,
	}
}

// Counters is what the workload's pods received before the trigger, by their own TCP counters.
// Rates are segments a second, all pods together.
type Counters struct {
	// Pods counts the workload's pods, and Read those whose counters are in the rates.
	Pods int `json:"pods"`
	Read int `json:"read"`
	// Rest and Load are the rates in intervals of about a second, before the load began and during it.
	Rest []float64 `json:"rest,omitempty"`
	Load []float64 `json:"load,omitempty"`
	// Probes is about how much of either comes from the kubelet's probes.
	Probes float64 `json:"probes,omitempty"`
	// Answers is the rate of good answers during Load, for each of the load's targets.
	Answers float64 `json:"answers,omitempty"`
	// Problem says why some pods were not read.
	Problem string `json:"problem,omitempty"`
}

// RestHigh is the highest rate to expect with no load. It allows for the kubelet's probes, which a short reading may miss.
func (c Counters) RestHigh() float64 {
	return max(1.5*c.Probes, slices.Max(append([]float64{0}, c.Rest...)))
}

// Deleted says that the workload, or a Service on the way to it, was deleted. The fact's time is the earliest possible.
type Deleted struct {
	Object string `json:"object"`
}

// Note is something that the reader of the report should know.
type Note struct {
	Text string `json:"text"`
}
