package cause

import (
	"fmt"

	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// badRevision: the new version fails where the old one did not.
var badRevision = cause{
	name: "bad-revision", event: becameReady,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if !s.New || !d.is(badAnswer|hang|cut) || !s.FirstRouted().Happened() || d.Start > s.Signalled.From || !in.mayReach(d, s) {
			return ruledOut
		}
		switch {
		case d.class.lasting && d.known == nil && in.mayBeStale(d):
			return possible
		case d.class.lasting && d.known != nil:
			return strong
		case d.class.lasting:
			// Any new pod may have given it, whatever a few direct requests happened to get.
			return plausible
		case d.known != nil && d.is(badAnswer) && !in.inFirstBurst(d, s):
			return possible
		}
		return ruledOut
	},
	advise: func(in *inquiry, f *Finding) {
		since := timeline.Span{From: min(in.lastNew, f.Drops[len(f.Drops)-1].Start), To: in.Length}
		failed := count(f.Drops, func(d *Drop) bool { return since.Holds(d.Start) })
		f.Evidence = fmt.Sprintf("%s began with the new pods and did not end: %s of requests failed once the last was ready, "+
			"against %s before the trigger.", errorsOf(f.Drops), words.Percent(failed, max(failed, in.During(since).Sent)),
			words.Percent(in.ByPhase[0].Dropped, in.ByPhase[0].Sent))
		f.Fix = "Roll back, and read the new pods' logs. No rollout setting mends this, though a readiness probe that " +
			"makes a real request would hold back a version that always fails."
		if !in.proxy.beforeAnyStop && 2*count(f.Drops, (*Drop).mayBeProxyError) > len(f.Drops) {
			f.Evidence += " A proxy or load balancer that still holds the old pods' addresses would look the same."
			f.Fix = "Send some requests straight to a new pod. If they fail too, roll back and read its logs. If they do not, " +
				"run again with a longer --settle-time, to measure how long the proxy takes to follow."
		}
	},
}

// lasts reports whether an error went on, above its earlier rate, once the pods had stopped changing.
func (in *inquiry) lasts(c *class) bool {
	if in.firstNew >= timeline.Never {
		return false
	}
	calm := in.calm
	failed, sent := c.during(calm), in.During(calm).Sent
	if failed < 2 || c.before > 0 && !stats.Exceeds(failed, c.rate*float64(sent)) {
		return false
	}
	// A pod that warms up fails its whole share and then stops. A fault goes on, or is thinner than that.
	last := c.starts[len(c.starts)-1]
	share := float64(failed) / float64(max(1, in.During(timeline.Span{From: calm.From, To: last}).Sent))
	return in.nearEnd(last) || share < 0.2/float64(max(1, in.usualReady))
}
