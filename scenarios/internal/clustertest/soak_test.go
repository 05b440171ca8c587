//go:build soak

package clustertest

import (
	"flag"
	"slices"
	"testing"
	"time"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long the soak lasts at least")

// TestSoak rolls one target of a deployed exporter again and again, well and badly, and restarts the API server halfway.
func TestSoak(t *testing.T) {
	s := goServer(t, "{spec: {replicas: 2}}")
	e := s.deployExporter("deploy/web")
	measures := []string{"process_resident_memory_bytes", "go_memstats_heap_inuse_bytes", "go_goroutines", "process_open_fds", "series"}
	samples := map[string][]float64{}
	began, restarted, rollouts, before := time.Now(), false, 0, e.scrape()
	for ; time.Since(began) < *soakTime || rollouts < int(soakTime.Minutes())*2; rollouts++ {
		// Every other rollout stops pods that exit under their requests.
		s.patch("deploy/web", containerPatch("web", []string{"args: [-work=200ms, -on-signal=exit]", "args: [-drain=1500ms]"}[rollouts%2]))
		if !restarted && time.Since(began) > *soakTime/2 {
			time.Sleep(2 * time.Second)
			must(t, "", lab, "restart-api")
			restarted = true
		}
		e.reaches(float64(rollouts+1), "rollprobe_rollouts_total")
		_, timeline := e.latest()
		e.get(timeline)
		now := e.scrape()
		wantNoCounterLower(t, before, now)
		before = now
		for _, name := range measures[:len(measures)-1] {
			samples[name] = append(samples[name], now.sum(name))
		}
		samples["series"] = append(samples["series"], float64(len(now.series())))
	}

	t.Logf("%d rollouts in %s: %v passed, %v failed, %v inconclusive; %v of %v requests dropped; %.1f%% of a core", rollouts, time.Since(began).Round(time.Second),
		before.sum("rollprobe_rollouts_total", `verdict="pass"`), before.sum("rollprobe_rollouts_total", `verdict="fail"`),
		before.sum("rollprobe_rollouts_total", `verdict="inconclusive"`), before.sum("rollprobe_dropped_requests_total"),
		before.sum("rollprobe_requests_total"), 100*before.sum("process_cpu_seconds_total")/time.Since(began).Seconds())
	t.Logf("%-32s %s", "after each rollout", "median of each quarter, and the highest")
	for _, name := range measures {
		var medians [4]float64
		for i := range medians {
			quarter := slices.Sorted(slices.Values(samples[name][i*rollouts/4 : (i+1)*rollouts/4]))
			medians[i] = quarter[len(quarter)/2]
		}
		t.Logf("%-32s %.0f %.0f", name, medians, slices.Max(samples[name]))
		// The first quarter fills the history.
		if medians[3] > 1.1*medians[1]+3 {
			t.Errorf("%s grew from %.0f to %.0f", name, medians[1], medians[3])
		}
	}
	if most := slices.Max(samples[measures[0]]); most >= 60e6 {
		t.Errorf("it took %.1f MB, want under 60", most/1e6)
	}
	if got := before.sum("rollprobe_rollouts_total"); got != float64(rollouts) {
		t.Errorf("it counted %v rollouts, want %d", got, rollouts)
	}
}
