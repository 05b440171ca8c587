package scenarios

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// fakeCluster stands in for the calls that a Runner makes. Tests that use it cannot be parallel.
type fakeCluster struct {
	load recording.Load
	// rollout gives the result of each rollout, counted from 1.
	rollout func(n int) (*report.Report, error)
	// removal is the result of deleting a namespace.
	removal error

	options  []probe.Options
	starts   []time.Time
	deployed int
	events   []string
}

// useFakeCluster gives the rollouts these verdicts in turn, and then the last one again.
func useFakeCluster(t *testing.T, verdicts ...report.Verdict) *fakeCluster {
	f := &fakeCluster{load: recording.Load{From: "local", Route: recording.Direct}}
	f.rollout = func(n int) (*report.Report, error) {
		return storedRun(int64(n), "", "web", verdicts[min(n, len(verdicts))-1]), nil
	}
	realDeploy, realPrepare, realRun := deploy, prepare, runPlan
	t.Cleanup(func() { deploy, prepare, runPlan = realDeploy, realPrepare, realRun })
	deploy = func(_ probe.Setup, _ context.Context, in probe.Cluster, _ probe.Options) (probe.Cluster, func() error, error) {
		f.deployed++
		in.Namespace = fmt.Sprint("temp-", f.deployed)
		return in, func() error { f.events = append(f.events, "delete "+in.Namespace); return f.removal }, nil
	}
	prepare = func(_ context.Context, in probe.Cluster, o probe.Options, _ io.Writer) (*probe.Plan, error) {
		f.options = append(f.options, o)
		return &probe.Plan{Header: recording.Header{Load: f.load, Workload: &recording.Workload{Namespace: in.Namespace}}}, nil
	}
	runPlan = func(_ context.Context, plan *probe.Plan, _ func(probe.Progress)) (*report.Report, error) {
		f.starts, f.events = append(f.starts, time.Now()), append(f.events, "roll "+plan.Header.Workload.Namespace)
		return f.rollout(len(f.starts))
	}
	return f
}

// readSuite reads each text as the keys of one scenario, in YAML's flow style. The scenarios are named a, b and so on.
func readSuite(t *testing.T, keys ...string) []*Scenario {
	t.Helper()
	var text string
	for i, own := range keys {
		text += fmt.Sprintf("---\n{name: %c, workload: deploy/web, %s}\n", 'a'+i, own)
	}
	dir := saveFiles(t, "suite.yaml", text, "web.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}",
		"base.json", jsonOf(t, storedRun(1, "", "web", report.Pass).Alone()))
	all, err := Read(filepath.Join(dir, "suite.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func mustRun(ctx context.Context, t *testing.T, r *Runner, all []*Scenario) *report.Suite {
	t.Helper()
	suite, err := r.Run(ctx, all)
	if err != nil {
		t.Fatal(err)
	}
	return suite
}

func wantCases(t *testing.T, suite *report.Suite, want ...string) {
	t.Helper()
	var got []string
	for _, c := range suite.Cases {
		got = append(got, fmt.Sprintf("%s %s after %d", c.Name, c.Verdict, len(c.Runs)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestRoundsStopOnlyAtAStuckWorkload(t *testing.T) {
	useFakeCluster(t, report.Fail, report.Pass, report.RolloutFailed)
	var begun string
	runner := &Runner{Begin: func(s *Scenario, round int) { begun += fmt.Sprint(s.Name, round, " ") }}
	suite := mustRun(t.Context(), t, runner, readSuite(t, "repeat: 2", "repeat: 2", "repeat: 2, manifests: web.yaml"))
	wantCases(t, suite, "a fail after 2", "b rollout-failed after 1", "c rollout-failed after 2")
	if begun != "a1 a2 b1 c1 c2 " {
		t.Errorf("Begin was called for %q", begun)
	}
}

func TestEveryScenarioIsCheckedBeforeTheFirstRollout(t *testing.T) {
	f := useFakeCluster(t, report.Pass)
	_, err := new(Runner).Run(t.Context(), readSuite(t, "", "repeat: 0"))
	if wantError(t, err, "--repeat cannot be 0"); len(f.options) > 0 {
		t.Error("the cluster was asked")
	}
}

func TestAFailureIsAnErrorOnlyIfNothingElseRan(t *testing.T) {
	f := useFakeCluster(t)
	f.rollout = func(n int) (*report.Report, error) {
		if n == 3 {
			return storedRun(1, "", "web", report.Pass), nil
		}
		return nil, errors.New("forbidden")
	}
	_, err := new(Runner).Run(t.Context(), readSuite(t, ""))
	wantError(t, err, "forbidden")
	wantCases(t, mustRun(t.Context(), t, new(Runner), readSuite(t, "", "repeat: 3")), "a inconclusive after 0", "b inconclusive after 1")
}

func TestAnInterruptDeletesTheNamespaceAndStartsNothingMore(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f := useFakeCluster(t)
	f.removal = errors.New("temp-1 is still terminating")
	f.rollout = func(int) (*report.Report, error) { interrupt(); return nil, ctx.Err() }
	var output strings.Builder
	suite := mustRun(ctx, t, &Runner{Output: &output}, readSuite(t, "manifests: web.yaml", "manifests: web.yaml"))
	wantCases(t, suite, "a inconclusive after 0", "b inconclusive after 0")
	if !cmp.Equal(f.events, []string{"roll temp-1", "delete temp-1"}) || !strings.Contains(output.String(), "still terminating") ||
		!strings.Contains(suite.Cases[1].Summary, "it was interrupted") {
		t.Errorf("got the events %q, the output %q and the summary %q", f.events, &output, suite.Cases[1].Summary)
	}
}

func TestRunnerWaitsForStaleNATEntries(t *testing.T) {
	direct, proxied := recording.Load{From: "local", Route: recording.Direct}, recording.Load{From: "cluster", Route: recording.Proxied}
	for name, test := range map[string]struct {
		load          recording.Load
		failure, keys string
		waits         bool
	}{
		"time-outs":                {direct, recording.Timeout, "", true},
		"unreachable pods":         {direct, recording.Unreachable, "", true},
		"refusals":                 {direct, recording.Refused, "", false},
		"a pod's own 502":          {direct, "http-502", "", false},
		"a proxy's 502":            {proxied, "http-502", "", true},
		"an agent with no proxy":   {recording.Load{From: "cluster", Route: recording.Direct}, recording.Timeout, "", false},
		"a new namespace each run": {direct, recording.Timeout, "manifests: web.yaml", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := useFakeCluster(t)
				f.load = test.load
				f.rollout = func(int) (*report.Report, error) {
					return &report.Report{Verdict: report.Fail, Errors: map[string]int{test.failure: 1}}, nil
				}
				told := false
				runner := &Runner{Progress: func(p probe.Progress) { told = told || strings.Contains(p.Waiting, "NAT entries") }}
				mustRun(t.Context(), t, runner, readSuite(t, "repeat: 2, "+test.keys))
				if gap := f.starts[1].Sub(f.starts[0]); (gap >= natEntryLifetime) != test.waits || (gap > 0) != test.waits || told != test.waits {
					t.Errorf("the rollouts were %s apart, and progress said so: %t; want a wait: %t", gap, told, test.waits)
				}
			})
		})
	}
}

func TestTheNATWaitEndsInARecheckOrAnInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, due := useFakeCluster(t, report.Pass), time.Now().Add(time.Minute)
		runner := &Runner{cleanAt: map[string]time.Time{"/": due}}
		recheck := func(context.Context) error { return probe.ErrEdited }
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := runner.measure(ctx, probe.Cluster{}, probe.Options{}, nil, recheck); !errors.Is(err, ctx.Err()) || !time.Now().Before(due) {
			t.Errorf("got %v, want the wait cut short", err)
		}
		if _, err := runner.measure(t.Context(), probe.Cluster{}, probe.Options{}, nil, recheck); !errors.Is(err, probe.ErrEdited) || time.Now().Before(due) {
			t.Errorf("got %v, want the recheck's error after the wait", err)
		}
		if len(f.starts) > 0 {
			t.Error("the workload was rolled")
		}
	})
}

func TestABaselineReplacesOnlyTheDefaultBudget(t *testing.T) {
	f := useFakeCluster(t, report.Pass)
	suite := mustRun(t.Context(), t, new(Runner), readSuite(t, "baseline: base.json", "baseline: base.json, maxDropped: 2", ""))
	for i, want := range []*float64{new(1.0), nil, nil} {
		if got := f.options[i].Budget.MaxDroppedRatio; !cmp.Equal(got, want) || (suite.Cases[i].Regression != nil) != (i < 2) {
			t.Errorf("scenario %d has the ratio %v and the comparison %v", i, got, suite.Cases[i].Regression)
		}
	}
}

func TestEachRolloutGetsARecordingOfItsOwn(t *testing.T) {
	for want, keys := range map[string][]string{
		"run.rec":                 {"record: run.rec"},
		"new/a-1.rec new/a-2.rec": {"record: new/, repeat: 2"},
		"run-a.rec run-b.rec":     {"record: run.rec", "record: run.rec"},
	} {
		f, all := useFakeCluster(t, report.Pass), readSuite(t, keys...)
		mustRun(t.Context(), t, new(Runner), all)
		var got []string
		for _, o := range f.options {
			path, _ := filepath.Rel(all[0].Dir, o.Record)
			if _, err := os.Stat(filepath.Dir(o.Record)); err == nil {
				got = append(got, filepath.ToSlash(path))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q in folders that exist, want %s", keys, got, want)
		}
	}
}

func TestLostResultsSpoilOnlyAPass(t *testing.T) {
	useFakeCluster(t, report.Pass, report.Fail, report.Pass)
	all := readSuite(t, "json: a/out.json", "json: b/out.json", "json: c.json")
	// A file takes the place of the output's folder, after the checks have passed.
	runner := &Runner{Begin: func(s *Scenario, _ int) { _ = os.WriteFile(filepath.Join(s.Dir, s.Name), nil, 0o600) }}
	wantCases(t, mustRun(t.Context(), t, runner, all), "a inconclusive after 1", "b fail after 1", "c pass after 1")
	if runs, err := ReadResults(filepath.Join(all[2].Dir, "c.json")); len(runs) != 1 {
		t.Errorf("c.json gives %v, %v, want its run", runs, err)
	}
}

func TestTunerRefusesBadFlagsBeforeItAsksTheCluster(t *testing.T) {
	f := useFakeCluster(t)
	for want, change := range map[string]func(*Tuner){
		"--max-trials cannot be 0":   func(t *Tuner) { t.MaxTrials = 0 },
		"--max-trials cannot be 101": func(t *Tuner) { t.MaxTrials = 101 },
		"--confirm cannot be 0":      func(t *Tuner) { t.Confirm = 0 },
		"--confirm cannot be 12":     func(t *Tuner) { t.Confirm = 12 },
		"--max-time must be":         func(t *Tuner) { t.MaxTime = 0 },
		"--margin is a share":        func(t *Tuner) { t.Margin = 25 },
		"drop the trigger":           func(t *Tuner) { t.NoTrigger = true },
		"and the manifests":          func(t *Tuner) { t.Setup.Manifests = []string{"web.yaml"} },
		"--settings cannot name":     func(t *Tuner) { t.Settings = []string{"nap"} },
		"over 2 combinations":        func(t *Tuner) { t.MaxTrials, t.Try = 2, []string{"preStop=1s,2s,3s"} },
		"no workload is named":       func(t *Tuner) { t.Workload = "" },
	} {
		tuner := DefaultTuner()
		tuner.Workload = "deploy/web"
		change(&tuner)
		_, err := tuner.Prepare(t.Context(), new(Runner))
		wantError(t, err, want)
	}
	if len(f.options) > 0 {
		t.Error("the cluster was asked")
	}
}
