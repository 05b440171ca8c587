//go:build accuracy

package clustertest

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
	"github.com/rollprobe/rollprobe/scenarios"
)

var (
	rescore = flag.String("rescore", "", "score the recordings that an earlier run kept in this folder, with no new rollout")
	once    = flag.Bool("once", false, "do not apply each report's patch and roll again")
)

func init() { needsNoLab = func() bool { return *rescore != "" } }

// outcome is what is kept beside an example's recording.
type outcome struct {
	// Injected is the example's fault, and Front the proxy that its load went through.
	Injected, Front string
	Fates           map[uint64]fate
	// After says what the run after the report's patch dropped.
	After string
}

// example is a deployed workload with a fault.
type example struct {
	at fixture
	// workload and front are names of Deployments, of their Services, and their pods' app labels.
	workload, front string
	// filter matches, for conntrack, the connections to the workload's Service.
	filter []string
	// roll measures one rollout, and records it at path.
	roll func(path string)
}

func TestAccuracy(t *testing.T) {
	var mu sync.Mutex
	rows := map[string]string{}
	// The balancer's log names pods. nginx's names only the Service, so it counts with those that have no log.
	var podsLogged, others score
	run := func(name, injected string, deploy func(*testing.T) example) {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(cmp.Or(*rescore, *keep, t.TempDir()), name)
			if *rescore == "" {
				t.Parallel()
				measure(deploy(t), injected, path)
			} else if _, err := os.Stat(path + ".json"); err != nil {
				t.Logf("not scored: %v", err)
				return
			}
			rec, truth := open(t, path+".rec"), *decode[outcome](t, read(t, path+".json"))
			mu.Lock()
			defer mu.Unlock()
			result := scoreReport(t, analyse(t, rec, false), truth)
			rows[name] = result.row(name, truth.After)
			// That example's fault is not the workload's, so its thousands of drops would only flatter the totals.
			if injected == "unexplained" {
				return
			}
			if others.add(result); truth.Front == "" {
				return
			}
			t.Log("with the access log:")
			if !slices.ContainsFunc(rec.Facts, func(f recording.Fact) bool { return f.AccessLog != nil && f.AccessLog.Matched > 0 }) {
				t.Error("the recording has nothing from the proxy's access log")
			}
			result = scoreReport(t, analyse(t, rec, true), truth)
			rows[name] += result.row(name+", with its log", "")
			if truth.Front == "balancer" {
				podsLogged.add(result)
			} else {
				others.add(result)
			}
		})
	}
	t.Cleanup(func() { conclude(t, rows, podsLogged, others) })
	for _, s := range catalog(t) {
		if s.ExpectCause != "" {
			run(strings.TrimSuffix(s.Name, " broken"), s.ExpectCause, func(t *testing.T) example { return scenarioExample(t, s) })
		}
	}
	run("endpoint-race-far", "endpoint-race", farExample)
}

func conclude(t *testing.T, rows map[string]string, podsLogged, others score) {
	fmt.Print("\n", scoreHeading)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		fmt.Print(rows[name])
	}
	var all score
	all.add(podsLogged)
	all.add(others)
	fmt.Print(podsLogged.row("**with a log that names pods**", ""), others.row("**without**", ""), all.row("**all**", ""), "\n")
	for _, target := range []struct {
		what    string
		got     ratio
		percent int
	}{
		{"the cause is right in findings marked seen", all.seenCause, 99},
		{"the cause is right", all.cause, 95},
		{"the pod named is right", all.podRight, 99},
		{"a pod is named with an access log", podsLogged.named, 95},
		{"a pod is named without one", others.named, 75},
	} {
		if target.got.part*100 < target.got.whole*target.percent {
			t.Errorf("%s for %s, want %d%%", target.what, target.got, target.percent)
		}
	}
	if len(all.falseFindings) > 0 {
		t.Errorf("%d false findings have over 2%% of their run's drops", len(all.falseFindings))
	}
	if all.cause.whole == 0 {
		t.Error("no drop was scored")
	}
}

// measure rolls an example, and keeps its recording at path.rec and its outcome at path.json.
func measure(e example, injected, path string) {
	t := e.at.T
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	var frontAddress string
	if e.front != "" {
		frontAddress = e.at.kubectl("get", "pods", "-l", "app="+e.front, "-o", "jsonpath={.items[0].status.podIP}")
	}
	watching := observe(e.at, e.workload, e.filter...)
	e.roll(path + ".rec")
	rec := open(t, path+".rec")
	result := outcome{Injected: injected, Front: e.front, Fates: watching.fates(rec, e.front, frontAddress)}
	if len(result.Fates) == 0 {
		t.Error("the broken example dropped nothing")
	}
	save := func() {
		if err := os.WriteFile(path+".json", []byte(encode(t, result)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save() // in case the patch does not apply
	result.After = e.rollWithPatch(analyse(t, rec, false), path+"-patched.rec")
	save()
}

// rollWithPatch applies a report's patch, waits until only patched pods run, and says what the next rollout dropped.
func (e example) rollWithPatch(r *report.Report, path string) string {
	switch {
	case r.Patch == nil:
		return "no patch"
	case *once:
		return "not run"
	}
	e.at.kubectl("patch", "deploy/"+e.workload, "-p", encode(e.at.T, r.Patch))
	e.awaitRollout(e.workload)
	if e.front != "" {
		// A new proxy knows of every pod at once.
		e.at.kubectl("rollout", "restart", "deploy/"+e.front)
		e.awaitRollout(e.front)
	}
	e.at.awaitRoutes()
	for _, node := range []string{"node1", "node2"} {
		// This deletes no entry of a parallel run's. It exits 1 when there was none.
		<-start(e.at.T, append([]string{lab, "on", node, "conntrack", "-D", "-p", "tcp"}, e.filter...)...).ended
	}
	e.roll(path)
	after := analyse(e.at.T, open(e.at.T, path), false)
	if after.Verdict != report.Pass && after.Verdict != report.Fail {
		return fmt.Sprintf("%d (%s)", after.Requests.Dropped, after.Verdict)
	}
	return fmt.Sprint(after.Requests.Dropped)
}

func (e example) awaitRollout(name string) {
	e.at.kubectl("rollout", "status", "deploy/"+name, "--timeout", "4m")
	eventually(e.at.T, 2*time.Minute, "the old pods to go", func() bool {
		time.Sleep(400 * time.Millisecond) // kubectl takes CPU from the run beside this one
		return e.at.kubectl("get", "pods", "-l", "app="+name, "-o", "jsonpath={.items[*].metadata.deletionTimestamp}") == ""
	})
}

func scenarioExample(t *testing.T, s *scenarios.Scenario) example {
	e := example{at: deployScenario(t, s), workload: filepath.Base(s.Workload)}
	e.filter = []string{"--orig-dst", e.at.field("service/"+e.workload, ".spec.clusterIP")}
	if service, _, _ := strings.Cut(s.Service, ":"); service != "" && service != e.workload {
		e.front, s.AccessLogs = service, []string{"deploy/" + service}
	}
	// An agent is the default. But nginx's connections are paired with requests by time, which needs the node's own clock.
	if e.front != "nginx" {
		s.From, s.Agent.Binary = "cluster", binary
	}
	s.NoConntrack, s.ExpectCause = true, ""
	e.roll = func(path string) {
		s.Record = path
		if _, err := new(scenarios.Runner).Run(t.Context(), []*scenarios.Scenario{s}); err != nil {
			t.Fatal(err)
		}
		s.Patch = "" // a change rolls the workload only once, so the next rollout is a restart
	}
	return e
}

func farExample(t *testing.T) example {
	at := farServer(t, "lifecycle: null")
	return example{
		at: at, workload: "web", filter: []string{"--orig-port-dst", at.field("service/web", ".spec.ports[0].nodePort")},
		roll: func(path string) { <-at.runFar("--no-conntrack", "--record", path).ended },
	}
}
