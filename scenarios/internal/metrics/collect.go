package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollprobe_"+name, help, labels, nil)
}

var (
	requests = describe("requests_total", "Requests sent, by the phase in which they were due.", "phase")
	dropped  = describe("dropped_requests_total", "Requests dropped, by the phase in which they were due and by error.", "phase", "error")
	byCause  = describe("dropped_requests_by_cause_total", "Requests dropped, by cause, counted once the analysis is done.", "cause", "during")
	latency  = describe("request_duration_seconds", "Latency of the good requests, from when each was due.", "phase")
	rollouts = describe("rollouts_total", "Rollouts that have ended, by verdict.", "verdict")

	lastDropped = describe("last_rollout_dropped_requests", "Requests dropped in the last rollout's report.")
	lastOutage  = describe("last_rollout_longest_outage_seconds", "The last rollout's longest stretch of drops under a second apart.")
	lastSeconds = describe("last_rollout_duration_seconds", "From the last rollout's start until its last old pod was gone.")
	lastEnded   = describe("last_rollout_timestamp_seconds", "When the last rollout's measurement ended, or 0.")
	inProgress  = describe("rollout_in_progress", "Whether a rollout has begun and not ended.")
	stalled     = describe("rollout_stalled", "Whether the rollout is stuck, by reason.", "reason")

	unsent   = describe("unsent_requests_total", "Requests that the prober itself failed to send. They are no drops.")
	rate     = describe("target_requests_per_second", "The rate that was asked for.")
	rateHeld = describe("rate_held", "Whether the prober has lately sent its requests on time.")
	up       = describe("target_up", "Whether the workload and its Service were found, and load is being sent.")
	watching = describe("watch_connected", "Whether the workload is being watched.")
	drills   = describe("drills_total", "Scheduled restarts, by result.", "result")
)

// Describe implements prometheus.Collector.
func (t *Target) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(t, to) }

// Collect implements prometheus.Collector.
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
	gauge(lastDropped, t.last.dropped)
	gauge(lastOutage, t.last.outage)
	gauge(lastSeconds, t.last.seconds)
	gauge(lastEnded, t.last.ended)
	for _, reason := range recording.StallReasons() {
		gauge(stalled, oneIf(reason == t.condition.Stall), reason)
	}
	counter(unsent, t.unsent)
	gauge(rate, t.rate)
	gauge(rateHeld, oneIf(t.condition.Problem == "" && t.pace.held()))
	if !t.live {
		return
	}
	gauge(inProgress, oneIf(t.condition.Rolling))
	gauge(up, oneIf(t.condition.Problem == ""))
	gauge(watching, oneIf(t.condition.Watching))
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

// BuildInfo gives rollprobe's version.
func BuildInfo() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "rollprobe_build_info", Help: "Always 1, with the versions of rollprobe and Go.",
		ConstLabels: prometheus.Labels{"version": probe.Version(), "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}
