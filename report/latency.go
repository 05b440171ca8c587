package report

import "time"

// EachLatency gives the latencies of the good requests by phase, each within 1%.
// A report that was read back from JSON has none.
func (r *Report) EachLatency(yield func(phase string, latency time.Duration, count int)) {
	if r.chart == nil {
		return
	}
	for i, phase := range r.chart.run.Phases {
		r.chart.run.ByPhase[i].Latency.Each(func(latency time.Duration, count int) { yield(phase.Name, latency, count) })
	}
}
