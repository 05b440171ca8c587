package report_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/rollprobe/rollprobe/report"
)

func rolloutsWithDrops(rate float64, drops ...int) []*report.Report {
	var runs []*report.Report
	for _, dropped := range drops {
		runs = append(runs, &report.Report{
			Verdict: report.Pass, Load: report.Load{Rate: rate}, Requests: report.Requests{Sent: 1e6, OK: 1e6 - dropped, Dropped: dropped},
		})
	}
	return runs
}

func againstBaseline(before, after []*report.Report) report.Case {
	return report.NewCase("web", after, report.Expectation{Baseline: before}, nil)
}

func TestRegressionRule(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		before, after []int
		want          report.Verdict
		says          string
	}{
		"clean":                   {[]int{0}, []int{0}, report.Pass, "No regression"},
		"mended":                  {[]int{90, 120, 80}, []int{0, 0, 0}, report.Pass, "No regression"},
		"hook removed":            {[]int{0}, []int{120}, report.Fail, "Regression: 120 drops a rollout"},
		"hook removed, repeated":  {[]int{0, 0, 0}, []int{120, 80, 95}, report.Fail, "Regression"},
		"clean, now mostly not":   {[]int{0, 0, 0, 0, 0}, []int{9, 0, 7, 4, 8}, report.Fail, "Regression"},
		"clean, now once not":     {[]int{0, 0, 0}, []int{0, 2, 0}, report.Inconclusive, "too few runs"},
		"many requests, one run":  {[]int{10_000}, []int{30_000}, report.Inconclusive, "with 30,000 drops a rollout in 1 run"},
		"alike, too few":          {[]int{100, 90}, []int{110, 95}, report.Pass, "too few runs"},
		"worse every time":        {[]int{10, 30, 20}, []int{90, 70, 80}, report.Fail, "p = 0.05"},
		"significant but slight":  {[]int{100, 101, 102}, []int{110, 111, 112}, report.Pass, "No regression"},
		"one burst among equals":  {[]int{10, 30, 20}, []int{15, 900, 12}, report.Pass, "too few runs"},
		"enough runs, and equals": {[]int{10, 30, 20, 25}, []int{15, 28, 12, 22}, report.Pass, "No regression"},
	} {
		t.Run(name, func(t *testing.T) {
			got := againstBaseline(rolloutsWithDrops(200, test.before...), rolloutsWithDrops(200, test.after...))
			if got.Verdict != test.want || got.Regression.Verdict != test.want {
				t.Errorf("got %s (%s), want %s", got.Verdict, got.Summary, test.want)
			}
			wantParts(t, got.Summary, test.says)
		})
	}
}

func TestRegressionAllowsForTheRate(t *testing.T) {
	t.Parallel()
	got := againstBaseline(rolloutsWithDrops(100, 10, 11, 12), rolloutsWithDrops(1000, 100, 110, 120))
	if got.Verdict != report.Pass {
		t.Errorf("ten times the drops at ten times the rate is %s: %s", got.Verdict, got.Summary)
	}
}

func TestRegressionFalseAlarmsAndPower(t *testing.T) {
	t.Parallel()
	const trials = 2000
	random := rand.New(rand.NewPCG(5, 5))
	bursty := func() int { return int(100 * math.Exp(0.5*random.NormFloat64())) }
	sporadic := func() int { return random.IntN(3) / 2 * (1 + random.IntN(5)) }
	shares := func(runs int, before, after func() int) (failed, doubted float64) {
		counts := map[report.Verdict]float64{}
		for range trials {
			a, b := make([]int, runs), make([]int, runs)
			for i := range runs {
				a[i], b[i] = before(), after()
			}
			counts[againstBaseline(rolloutsWithDrops(200, a...), rolloutsWithDrops(200, b...)).Verdict]++
		}
		return counts[report.Fail] / trials, counts[report.Inconclusive] / trials
	}
	for _, runs := range []int{1, 3, 5, 10} {
		for i, draw := range []func() int{bursty, sporadic} {
			name := []string{"bursty", "sporadic"}[i]
			failed, doubted := shares(runs, draw, draw)
			t.Logf("%s, %d runs a side: %.1f%% false alarms, %.1f%% inconclusive", name, runs, 100*failed, 100*doubted)
			limit := 0.06
			if name == "sporadic" && runs == 1 {
				limit = 0.25 // a single clean baseline run is trusted, although it may be clean by chance
			}
			if failed > limit {
				t.Errorf("%s, %d runs a side: false alarms are %.3f, want %.2f at most", name, runs, failed, limit)
			}
		}
	}
	caught, _ := shares(5, bursty, func() int { return 4 * bursty() })
	if t.Logf("four times the drops, 5 runs a side: %.1f%% caught", 100*caught); caught < 0.9 {
		t.Error("want 90% or more caught")
	}
}
