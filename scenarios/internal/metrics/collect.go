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
