// Package metrics holds rollprobe's Prometheus metrics, for the exporter and for single runs alike.
package metrics

import (
	"cmp"
	"runtime"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// Identity is the label values that distinguish one target's series.
type Identity struct{ Namespace, Workload, Scenario string }

func (id Identity) Labels() prometheus.Labels {
	return prometheus.Labels{"namespace": id.Namespace, "workload": id.Workload, "scenario": strings.ToValidUTF8(id.Scenario, "?")}
}

const (
	DrillDone    = "done"
	DrillSkipped = "skipped"
	DrillFailed  = "failed"
)

var (
	phases  = []string{recording.Steady, recording.ScaleUp, recording.Replace, recording.Drain, recording.Settle}
	buckets = []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}
	// Other errors get a series when they first happen.
	usualErrors = []string{
		recording.Refused, recording.Reset, recording.EOF, recording.Truncated, recording.Timeout, recording.Unreachable,
		recording.TLS, recording.DNS, recording.Assertion, recording.Malformed, "http-500", "http-502", "http-503", "http-504",
		recording.H2Reset, recording.H2GoAway, recording.H2Refused, "grpc-unavailable", recording.GRPCNotServing,
		recording.WSCut, recording.WSError, recording.WSClosed,
	}
)

// Target is the metrics of one target. It is a prometheus.Collector whose series agree with each other in every scrape.
type Target struct {
	mu     sync.Mutex
	phases map[string]*phase
	// causes counts the drops in rollouts, and causesBetween the others.
	causes, causesBetween map[string]int
	verdicts, drills      map[string]int
	unsent                int
	last                  lastRollout
	rate                  float64
	pace                  pace
	condition             probe.Condition
	// live is set in the exporter. A single run has no condition, so its series are left out.
	live bool
}

type phase struct {
	sent    int
	errors  map[string]int
	latency []uint64
	seconds float64
}

type lastRollout struct{ dropped, outage, seconds, ended float64 }

// NewTarget returns a target with every known series at 0.
func NewTarget() *Target {
	t := &Target{
		phases: map[string]*phase{}, causes: zeros(report.Causes()...), causesBetween: zeros(report.Causes()...),
		verdicts: zeros(report.Pass, report.Fail, report.Inconclusive, report.RolloutFailed),
		drills:   zeros(DrillDone, DrillSkipped, DrillFailed),
	}
	for _, name := range phases {
		t.phases[name] = &phase{errors: zeros(usualErrors...), latency: make([]uint64, len(buckets)+1)}
	}
	return t
}

func zeros[T ~string](keys ...T) map[string]int {
	counts := map[string]int{}
	for _, key := range keys {
		counts[string(key)] = 0
	}
	return counts
}

// phase counts any phase outside a rollout, such as a report's baseline, as steady.
func (t *Target) phase(name string) *phase { return cmp.Or(t.phases[name], t.phases[recording.Steady]) }

func (p *phase) addLatency(latency time.Duration, count int) {
	p.latency[sort.SearchFloat64s(buckets, latency.Seconds())] += uint64(count)
	p.seconds += latency.Seconds() * float64(count)
}

func (t *Target) addDrops(p *phase, failure string, count int) {
	// The other phases' series start now, so that increase() sees their first drop.
	for _, other := range t.phases {
		other.errors[failure] += 0
	}
	p.errors[failure] += count
}

func (t *Target) Request(phaseName string, r recording.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.phase(phaseName)
	switch t.pace.add(r); {
	case r.Unsent:
		t.unsent++
		return
	case r.Dropped():
		t.addDrops(p, r.Error, 1)
	default:
		p.addLatency(r.End-r.Due, 1)
	}
	p.sent++
}

// Report counts what only the analysis knows. The report's requests must have been counted already.
func (t *Target) Report(r *report.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rollout, causes := r.OfRollout(), t.causes
	if !rollout {
		causes = t.causesBetween
	}
	for _, finding := range r.Findings {
		causes[finding.Cause] += finding.Dropped
	}
	if rollout {
		t.verdicts[string(r.Verdict)]++
		t.last = lastRollout{float64(r.Requests.Dropped), r.LongestOutage, r.Rollout.Seconds, float64(r.Started.UnixMilli())/1e3 + r.Seconds}
	}
}

// Run counts the whole of a single run.
func (t *Target) Run(r *report.Report) {
	t.Report(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, counted := range r.Phases {
		p := t.phase(counted.Name)
		p.sent += counted.Sent
		for failure, count := range counted.Errors {
			t.addDrops(p, failure, count)
		}
	}
	r.EachLatency(func(name string, latency time.Duration, count int) { t.phase(name).addLatency(latency, count) })
	t.unsent += r.Requests.Unsent
	t.rate, t.pace, t.condition.Stall = r.Load.Rate, pace{missed: r.Reason == recording.RateNotHeld || r.Requests.Unsent > 0}, ""
	if r.Verdict == report.RolloutFailed {
		t.condition.Stall = r.Reason
	}
}

// SetCondition stores the state and the request rate of one of the exporter's targets.
func (t *Target) SetCondition(condition probe.Condition, rate float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.condition, t.rate, t.live = condition, rate, true; condition.Problem != "" {
		t.pace = pace{}
	}
}

func (t *Target) Drill(result string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drills[result]++
}

const paceWindow = 10 * time.Second

// pace tracks whether requests are sent on time. It applies a report's rule to each paceWindow.
type pace struct {
	began              time.Duration
	sent, late, unsent int
	// missed is set if the rate was not held in the last whole window.
	missed bool
}

func (p *pace) add(r recording.Request) {
	if r.Due-p.began >= paceWindow {
		*p = pace{began: r.Due, missed: p.unsent > 0 || recording.TooManyLate(p.late, p.sent)}
	}
	if p.sent++; r.Unsent {
		p.unsent++
	} else if r.Start-r.Due > recording.LateAfter {
		p.late++
	}
}

func (p *pace) held() bool { return !p.missed && p.unsent == 0 }

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollprobe_"+name, help, labels, nil)
}

// These have labels of their own, and so several series each.
var (
	requests = describe("requests_total", "Requests sent, by the phase in which they were due.", "phase")
	dropped  = describe("dropped_requests_total", "Requests dropped, by the phase in which they were due and by error.", "phase", "error")
	byCause  = describe("dropped_requests_by_cause_total", "Requests dropped, by cause, counted once the analysis is done.", "cause", "during")
	latency  = describe("request_duration_seconds", "Latency of the good requests, from when each was due.", "phase")
	rollouts = describe("rollouts_total", "Rollouts that have ended, by verdict.", "verdict")
	stalled  = describe("rollout_stalled", "Whether the rollout is stuck, by reason.", "reason")
	drills   = describe("drills_total", "Scheduled restarts, by result.", "result")
)

func (t *Target) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(t, to) }

func (t *Target) Collect(to chan<- prometheus.Metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counter := func(desc *prometheus.Desc, count int, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count), labels...)
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for name, p := range t.phases {
		counter(requests, p.sent, name)
		for failure, count := range p.errors {
			counter(dropped, count, name, failure)
		}
		to <- p.histogram(name)
	}
	for cause, count := range t.causes {
		counter(byCause, count, cause, "rollout")
	}
	for cause, count := range t.causesBetween {
		counter(byCause, count, cause, recording.Steady)
	}
	for verdict, count := range t.verdicts {
		counter(rollouts, count, verdict)
	}
	gauge(describe("last_rollout_dropped_requests", "Requests dropped in the last rollout's report."), t.last.dropped)
	gauge(describe("last_rollout_longest_outage_seconds", "The last rollout's longest stretch of drops under a second apart."), t.last.outage)
	gauge(describe("last_rollout_duration_seconds", "From the last rollout's start until its last old pod was gone."), t.last.seconds)
	gauge(describe("last_rollout_timestamp_seconds", "When the last rollout's measurement ended, or 0."), t.last.ended)
	for _, reason := range recording.StallReasons() {
		gauge(stalled, oneIf(reason == t.condition.Stall), reason)
	}
	counter(describe("unsent_requests_total", "Requests that the prober itself failed to send. They are no drops."), t.unsent)
	gauge(describe("target_requests_per_second", "The rate that was asked for."), t.rate)
	gauge(describe("rate_held", "Whether the prober has lately sent its requests on time."), oneIf(t.condition.Problem == "" && t.pace.held()))
	if !t.live {
		return
	}
	gauge(describe("rollout_in_progress", "Whether a rollout has begun and not ended."), oneIf(t.condition.Rolling))
	gauge(describe("target_up", "Whether the workload and its Service were found, and load is being sent."), oneIf(t.condition.Problem == ""))
	gauge(describe("watch_connected", "Whether the workload is being watched."), oneIf(t.condition.Watching))
	for result, count := range t.drills {
		counter(drills, count, result)
	}
}

func (p *phase) histogram(name string) prometheus.Metric {
	upTo, count := map[float64]uint64{}, uint64(0)
	for i, bound := range buckets {
		count += p.latency[i]
		upTo[bound] = count
	}
	return prometheus.MustNewConstHistogram(latency, count+p.latency[len(buckets)], p.seconds, upTo, name)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func BuildInfo() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rollprobe_build_info", Help: "Always 1, with the versions of rollprobe and Go.",
		ConstLabels: prometheus.Labels{"version": probe.Version(), "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}
