package probe

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// steadyLoad reports ten requests a second, each with the given error.
type steadyLoad struct {
	epoch   time.Time
	sink    sender.Sink
	failure string
}

func (steadyLoad) SetPods([]podcheck.Pod) {}

func (steadyLoad) Follow(podcheck.Status) {}

func (l steadyLoad) Run(ctx context.Context) error {
	for seq := uint64(0); ctx.Err() == nil; seq++ {
		due := time.Since(l.epoch)
		l.sink.Request(recording.Request{Seq: seq, Due: due, Start: due, End: due, Error: l.failure})
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

type runFixture struct {
	*testing.T
	*fakeCluster
	options Options
	failure string
	cancel  context.CancelFunc
}

// at does something that many seconds into the run. The trigger comes at 5.
func (f *runFixture) at(seconds int, do func()) {
	time.AfterFunc(time.Duration(seconds)*time.Second, do)
}

func (f *runFixture) must(err error) {
	if err != nil {
		f.Error(err)
	}
}

func (f *runFixture) replacePod() {
	f.must(f.Tracker().Add(readyPod("web-1-new")))
	f.must(f.CoreV1().Pods("shop").Delete(f.Context(), "web-1-old", meta.DeleteOptions{}))
}

func (f *runFixture) setImage(image string) {
	f.Edit(`{spec: {template: {spec: {containers: [{name: app, image: "` + image + `"}]}}}}`)
}

// run measures a rollout, and returns its facts.
func (f *runFixture) run(change func(*plan.Plan)) []recording.Fact {
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	f.cancel = cancel
	p, err := f.prepare(ctx, f.options)
	if err != nil {
		f.Fatal(err)
	}
	p.Notes = nil
	p.checked.NewSender = func(epoch time.Time, sink sender.Sink) (sender.Source, error) {
		return steadyLoad{epoch, sink, f.failure}, nil
	}
	change(p.checked)
	rec, err := p.Run(ctx, nil)
	if err != nil {
		f.Fatal(err)
	}
	if leases, _ := f.CoordinationV1().Leases("shop").List(f.Context(), meta.ListOptions{}); len(leases.Items) > 0 {
		f.Error("the lock is left")
	}
	return rec.Facts
}

func simulate(t *testing.T, test func(*runFixture)) {
	// The codecs are made once, and their channels must not belong to one fake clock.
	var file bytes.Buffer
	recording.NewWriter(&file, recording.Header{})
	if _, err := recording.Read(bytes.NewReader(file.Bytes()), int64(file.Len())); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		f := &runFixture{T: t, fakeCluster: newFakeCluster(t, readyPod("web-1-old"), webService("web")), options: DefaultOptions()}
		f.options.Witness, f.options.Rate, f.options.Timeout = "off", 10, 2*time.Minute
		test(f)
	})
}

func TestHowARunEnds(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*runFixture)
		// want is the reason for the end, and edits how often the Deployment's spec was written.
		want      string
		triggered bool
		edits     int64
	}{
		"settled":           {func(f *runFixture) { f.at(7, f.replacePod) }, "", true, 1},
		"dead baseline":     {func(f *runFixture) { f.failure = recording.Refused }, recording.DeadBaseline, false, 0},
		"interrupted":       {func(f *runFixture) { f.at(2, func() { f.cancel() }) }, recording.Interrupted, false, 0},
		"another's rollout": {func(f *runFixture) { f.at(2, func() { f.setImage("web:2") }) }, recording.Disturbed, false, 1},
		"nobody rolls":      {func(f *runFixture) { f.options.NoTrigger = true }, recording.NoRollout, false, 0},
		"waited for and seen": {func(f *runFixture) {
			f.options.NoTrigger = true
			f.at(30, func() { f.setImage("web:2") })
			f.at(31, f.replacePod)
		}, "", true, 1},
		"undone": {func(f *runFixture) {
			f.options.SetImage = []string{"app=web:2"}
			f.at(6, f.replacePod)
			f.at(7, func() { f.setImage("web:1") })
		}, recording.Undone, true, 2},
		"stalled and rolled back": {func(f *runFixture) {
			f.options.RollbackOnFailure = true
			f.at(6, func() {
				f.Edit(`{status: {availableReplicas: 0, conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}}`)
			})
		}, recording.Quota, true, 2},
		"Service deleted": {func(f *runFixture) {
			f.at(2, func() { f.must(f.CoreV1().Services("shop").Delete(f.Context(), "web", meta.DeleteOptions{})) })
		}, recording.TargetDeleted, false, 0},
		"lock deleted": {func(f *runFixture) {
			f.at(1, func() {
				f.must(f.CoordinationV1().Leases("shop").Delete(f.Context(), "rollprobe-deploy-web", meta.DeleteOptions{}))
			})
		}, recording.Disturbed, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *runFixture) {
				test.arrange(f)
				facts := f.run(func(*plan.Plan) {})
				end, triggered := facts[len(facts)-1].End, slices.ContainsFunc(facts, func(fact recording.Fact) bool { return fact.Trigger != nil })
				if edits := f.Web().Object.GetGeneration() - 1; end.Abort+end.Stall != test.want || triggered != test.triggered || edits != test.edits {
					f.Errorf("got %+v, triggered %t and %d edits, want %q, %t and %d", end, triggered, edits, test.want, test.triggered, test.edits)
				}
			})
		})
	}
}

func TestEachWorkloadIsWatchedAndGuarded(t *testing.T) {
	simulate(t, func(f *runFixture) {
		api := f.Web()
		api.Name, api.Selector = "api", labels.Nothing()
		api.Object.SetName("api")
		f.at(2, func() {
			f.must(f.CoordinationV1().Leases("shop").Delete(f.Context(), "rollprobe-deploy-api", meta.DeleteOptions{}))
		})
		facts := f.run(func(p *plan.Plan) { p.Targets = append(p.Targets, plan.Target{Workload: api, Route: &route.Route{}}) })
		for workload := range 2 {
			if !slices.ContainsFunc(facts, func(fact recording.Fact) bool { return fact.Status != nil && fact.Workload == workload }) {
				f.Errorf("no status is recorded for workload %d", workload)
			}
		}
		if end := facts[len(facts)-1].End; end.Abort != recording.Disturbed {
			f.Errorf("with the second workload's lock lost, the end is %+v", end)
		}
	})
}

// slowCollector waits for ten seconds in each stage that it can hold up.
type slowCollector struct {
	run    evidence.Run
	stages []evidence.Stage
	since  time.Time
}

func (c *slowCollector) Step(_ context.Context, stage evidence.Stage) (string, *recording.End) {
	if !slices.Contains(c.stages, stage) {
		c.stages, c.since = append(c.stages, stage), time.Now()
		c.run.Record(recording.Fact{Note: &recording.Note{Text: fmt.Sprintf("stage %d, with load %t", stage, c.run.GoodAnswers() > 50)}})
	}
	if time.Since(c.since) < 10*time.Second {
		return "not yet", nil
	}
	return "", nil
}

func TestACollectorSeesEachStageAndHoldsUpTheTrigger(t *testing.T) {
	simulate(t, func(f *runFixture) {
		f.at(22, f.replacePod)
		var got []string
		for _, fact := range f.run(func(p *plan.Plan) {
			p.Evidence.Collectors = append(p.Evidence.Collectors, func(_ context.Context, r evidence.Run) evidence.Collector { return &slowCollector{run: r} })
		}) {
			if fact.Note != nil {
				got = append(got, fmt.Sprintf("%s at %s", fact.Note.Text, fact.At.Truncate(5*time.Second)))
			}
		}
		want := []string{"stage 0, with load false at 0s", "stage 1, with load false at 10s", "stage 2, with load true at 20s", "stage 3, with load true at 20s"}
		if !slices.Equal(got, want) {
			f.Errorf("got %q, want %q", got, want)
		}
	})
}
