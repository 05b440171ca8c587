package clustertest

import (
	"path/filepath"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

// laneCounts counts a recording's checks.
type laneCounts struct{ service, connected, asked int }

func countLanes(rec *recording.Recording) (goodInBaseline, all laneCounts) {
	trigger := triggerOf(rec)
	for _, fact := range rec.Facts {
		if fact.Check == nil {
			continue
		}
		if all.add(fact.Check); fact.At < trigger.At && fact.Check.Error == "" {
			goodInBaseline.add(fact.Check)
		}
	}
	return goodInBaseline, all
}

func (c *laneCounts) add(check *recording.Check) {
	switch {
	case check.Pod == "":
		c.service++
	case check.Asked:
		c.asked++
	default:
		c.connected++
	}
}

func triggerOf(rec *recording.Recording) recording.Fact {
	for _, fact := range rec.Facts {
		if fact.Trigger != nil {
			return fact
		}
	}
	return recording.Fact{}
}

func TestAWitnessChecksEachHopWhenLoadComesFromOutside(t *testing.T) {
	t.Parallel()
	s := goServer(t, `{spec: {replicas: 2, template: {spec: {containers: [{name: web, args: [-start-delay=6s], readinessProbe: null}]}}}}`)
	recorded := filepath.Join(t.TempDir(), "run.rec")
	// With on, a busy machine cannot make the agent too late.
	p := s.runOutside("deploy/web", "--url", s.addFront(), "--rate", "50", "--witness", "on", "--record", recorded)
	r := p.gives(report.Fail)
	wantText(t, p.stderr.String(), "agent pod that sends no load", "under 10% of the load")
	wantReach(t, r, "shown")
	s.wantNothingLeft()

	rec := open(t, recorded)
	baseline, all := countLanes(rec)
	t.Logf("beside %d requests with %d drops: %+v, and %+v good before the trigger at %s", r.Requests.Sent, r.Requests.Dropped, all, baseline, triggerOf(rec).At)
	if min(baseline.service, baseline.connected, baseline.asked) == 0 || all.asked <= baseline.asked || all.asked*10 >= r.Requests.Sent {
		t.Errorf("want every lane to work in the baseline, and more requests later, under a tenth of the load")
	}
	var failed, timed bool
	for _, fact := range rec.Facts {
		failed = failed || fact.Check != nil && fact.Check.Pod == "" && fact.Check.Error != ""
		if sender := fact.Sender; sender != nil && sender.ClockError > 0 {
			timed = sender.Index < 0 && sender.Node == ""
		}
	}
	if !failed || !timed {
		t.Errorf("the Service lane saw the pods that were not listening: %t; the witness has a clock error and no node: %t", failed, timed)
	}
}
