package clustertest

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/rollprobe/rollprobe/report"
)

var examples = root + "/docs/examples/"

// prometheus is a real one, with the shipped rules.
type prometheus struct{ served }

func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	p := prometheus{served{t, freeAddress(t)}}
	config := write(t, "prometheus.yml", fmt.Sprintf(`{global: {scrape_interval: 2s, evaluation_interval: 2s}, rule_files: [%q],
  scrape_configs: [{job_name: rollprobe, static_configs: [{targets: [%q]}]}]}`, examples+"prometheus-rules.yml", target))
	start(t, "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", p.address, "--log.level", "warn")
	p.awaitReady()
	return p
}

func (p prometheus) query(expression string) (values []float64) {
	p.Helper()
	answer := decode[struct {
		Data struct{ Result []struct{ Value [2]any } }
	}](p.T, p.get("api/v1/query?query="+url.QueryEscape(expression)))
	for _, sample := range answer.Data.Result {
		value, _ := strconv.ParseFloat(sample.Value[1].(string), 64)
		values = append(values, value)
	}
	return values
}

func (p prometheus) await(expression string) {
	p.Helper()
	eventually(p.T, 2*time.Minute, expression, func() bool { return len(p.query(expression)) > 0 })
}

func (p prometheus) want(want int, expression string) {
	p.Helper()
	if got := p.query(expression); len(got) != 1 || got[0] != float64(want) {
		p.Errorf("%s = %v, want %d", expression, got, want)
	}
}

func TestExporterUnderARealPrometheus(t *testing.T) {
	t.Parallel()
	// Requests are always in flight on these pods, which exit under them.
	s := goServer(t, containerPatch("web", "args: [-work=500ms, -on-signal=exit]"))
	e := s.deployExporter("deploy/web", "--rate", "60", "--baseline-time", "2s")
	p := startPrometheus(t, e.address)
	p.await("rollprobe_target_up == 1")
	p.want(0, "sum(rollprobe_dropped_requests_total)")
	known := e.scrape().series()

	s.patch("deploy/web", containerPatch("web", "args: [-work=1ms]"))
	p.await("rollprobe_rollout_in_progress == 1")
	p.await(`ALERTS{alertname="RollprobeRolloutOverBudget", alertstate="firing"}`)
	bad, timeline := e.latest()
	if bad.Verdict != report.Fail || bad.Findings[0].Cause != "keepalive-cut" || bad.Rollout.ReplacedPods != 3 {
		t.Fatalf("want kept connections cut in 3 pods, got %s", failureSummary(e.get(timeline+"report.json")))
	}
	p.want(bad.Requests.Dropped, "sum(rollprobe_dropped_requests_total)")
	p.want(bad.Requests.Dropped, "rollprobe_last_rollout_dropped_requests")
	for _, phase := range bad.Phases[1:] {
		p.want(phase.Dropped, fmt.Sprintf("sum(rollprobe_dropped_requests_total{phase=%q})", phase.Name))
	}
	p.want(bad.Requests.Sent-bad.Phases[0].Sent, `sum(rollprobe_requests_total{phase!="steady"})`)
	for failure, count := range bad.Errors {
		p.want(count, fmt.Sprintf("sum(rollprobe_dropped_requests_total{error=%q})", failure))
	}
	for _, finding := range bad.Findings {
		p.want(finding.Dropped, fmt.Sprintf("sum(rollprobe_dropped_requests_by_cause_total{cause=%q})", finding.Cause))
	}
	wantText(t, e.get(timeline), "keepalive-cut")
	if offline := start(t, binary, "report", write(t, "run.rec", e.get(timeline+"recording.rec")), "-o", "json").exits(1); offline != e.get(timeline+"report.json") {
		t.Error("the recording gives another report than the exporter")
	}
	checkShippedQueries(p, s.namespace)

	s.kubectl("rollout", "restart", "deploy/web")
	p.await(`sum(rollprobe_rollouts_total) == 2`)
	if clean, path := e.latest(); clean.Verdict != report.Pass || clean.Rollout.ReplacedPods != 3 {
		t.Errorf("want a clean rollout of 3 pods, got %s", failureSummary(e.get(path+"report.json")))
	}
	p.want(bad.Requests.Dropped, "sum(rollprobe_dropped_requests_total)")
	p.want(0, "rollprobe_last_rollout_dropped_requests")
	p.want(0, `sum(resets({__name__="rollprobe_requests_total"}[1h]))`)

	last := e.scrape()
	must(t, string(last), "promtool", "check", "metrics")
	for series := range last.series() {
		if _, was := known[series]; !was {
			t.Errorf("%s did not start at 0", series)
		}
	}
	if generation := s.field("deploy/web", ".metadata.generation"); generation != "3" {
		t.Errorf("generation = %s, want only kubectl's two changes", generation)
	}
}

// checkShippedQueries checks that each example query has a result, shortly after a rollout that dropped requests.
func checkShippedQueries(p prometheus, namespace string) {
	p.Helper()
	fill := strings.NewReplacer("$namespace", namespace, "$workload", "deployment/web", "$__rate_interval", "5m", "$__range", "1h",
		"{{args.namespace}}", namespace, "rollout/{{args.name}}", "deployment/web",
		"{{ namespace }}", namespace, "{{ target }}", "web", "{{ interval }}", "1m").Replace
	dashboard := decode[struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}](p.T, read(p.T, examples+"grafana-dashboard.json"))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, `count by ($2) ($1)`))
		}
	}
	if len(queries) < len(dashboard.Panels) || len(queries) == 0 {
		p.Fatalf("found %d queries in %d panels", len(queries), len(dashboard.Panels))
	}
	for _, query := range queries {
		if len(p.query(fill(query))) == 0 {
			p.Errorf("no result for %s", query)
		}
	}

	for _, name := range []string{"argo-rollouts-analysis.yml", "flagger-metric.yml"} {
		var gate struct {
			Spec struct {
				Query   string
				Metrics []struct {
					Provider struct{ Prometheus struct{ Query string } }
				}
			}
		}
		if err := yaml.Unmarshal([]byte(read(p.T, examples+name)), &gate); err != nil {
			p.Fatal(err)
		}
		for _, metric := range gate.Spec.Metrics {
			gate.Spec.Query = metric.Provider.Prometheus.Query
		}
		// A gate has no result while the rate is not held, as it may not be for a while on a busy machine.
		p.await("(" + strings.Replace(fill(gate.Spec.Query), "[1m]", "[10m]", 1) + ") > 0")
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	wantText(t, must(t, "", "promtool", "test", "rules", root+"/scenarios/internal/clustertest/testdata/rules_test.yml"), "SUCCESS")
}

func TestSingleRunWritesATextfileAndPushes(t *testing.T) {
	t.Parallel()
	s, gateway, file := goServer(t, oneReplica), served{t, freeAddress(t)}, t.TempDir()+"/rollprobe.prom"
	start(t, "prometheus-pushgateway", "--web.listen-address", gateway.address, "--persistence.file", "")
	gateway.awaitReady()
	r := s.run("deploy/web", "--metrics-file", file, "--pushgateway", "http://"+gateway.address).passes(1)
	must(t, read(t, file), "promtool", "check", "metrics")
	for where, got := range map[string]scrape{"file": scrape(read(t, file)), "Pushgateway": gateway.scrape()} {
		for metric, want := range map[string]int{
			"rollprobe_requests_total": r.Requests.Sent, "rollprobe_request_duration_seconds_count": r.Requests.OK, "rollprobe_rollouts_total": 1,
		} {
			if sum := got.sum(metric, `workload="deployment/web"`); sum != float64(want) {
				t.Errorf("%s = %v in the %s, want %d", metric, sum, where, want)
			}
		}
	}
}
