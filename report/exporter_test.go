package report_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func TestConnectionsOlderThanTheRecording(t *testing.T) {
	t.Parallel()
	s := newFakeRollout().withSleep(3 * time.Second)
	s.header.Workload.Trigger = recording.BetweenRollouts
	s.fault = func(r *recording.Request, _ string, _ float64) {
		if r.Due == deletedAt(1)+s.stopAfter-5*ms {
			r.Stage, r.Status, r.Error, r.End = recording.Waiting, 0, recording.EOF, r.Due+5*ms
			r.Lane, r.Reused, r.ConnectionAge = recording.ReuseLane, true, 90*24*time.Hour
		}
	}
	r := s.analyze(t)
	if wantCauses(t, r, "keepalive-cut"); r.Drops[0].Pod != "old-1" || r.Verdict != report.Fail || !strings.HasSuffix(r.Summary, "between rollouts.") {
		t.Errorf("got %s %q and %+v, want the pod that stopped, between rollouts", r.Verdict, r.Summary, r.Drops[0])
	}
}
