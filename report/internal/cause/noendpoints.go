package cause

import (
	"fmt"
	"sort"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// noEndpoints: the Service had nothing to route to.
var noEndpoints = cause{
	name: "no-endpoints",
	inRun: func(in *inquiry, d *Drop) strength {
		// A headless Service with no endpoints has no DNS record.
		if !d.is(noConnection) && d.Error != recording.DNS || d.is(cut) && d.is(refusal) && in.wasWorkedOn(d) {
			return ruledOut
		}
		attempt := in.attempt(d)
		if _, empty := timeline.Find(in.Empty, attempt); empty {
			return strong
		}
		if _, recovering := timeline.Find(in.outages, attempt); !recovering {
			return ruledOut
		}
		starting, _ := in.suspectsOf(&notReady, d)
		for _, s := range starting {
			if s.Checked && notReady.inPod(in, d, s) == strong {
				return ruledOut
			}
		}
		return strong
	},
	advise: func(in *inquiry, f *Finding) {
		var empty time.Duration
		for _, span := range in.Empty {
			empty += span.To - span.From
		}
		if deletion := in.Recreation; deletion != nil && 2*count(f.Drops, func(d *Drop) bool { return d.End >= deletion.At }) > len(f.Drops) {
			f.Evidence = fmt.Sprintf("The Service had no ready endpoint for %s, as %s was deleted.", words.Duration(empty), deletion.Deleted.Object)
			f.Fix = "Update it in place instead of deleting it: no rollout strategy applies to a deletion."
			return
		}
		f.Evidence = fmt.Sprintf("The Service had no ready endpoint for %s, with %s and %s.",
			words.Duration(empty), words.Count(in.After.Desired, "replica"), describeStrategy(in.After))
		in.adviseCapacity(f, "so that an old pod stops only once a new one is ready")
	},
}

// findOutages allows for the time that routes take to follow the first ready endpoint.
func (in *inquiry) findOutages() {
	const longestRecovery = 15 * time.Second
	for i, span := range in.Empty {
		limit := longestRecovery
		if i+1 < len(in.Empty) {
			limit = min(limit, in.Empty[i+1].From-span.To)
		}
		recovery := sort.Search(int(limit/time.Millisecond), func(ms int) bool {
			return in.During(timeline.Span{From: span.To + in.Grain(), To: span.To + time.Duration(ms)*time.Millisecond}).Balanced > 0
		})
		in.outages = append(in.outages, timeline.Span{From: span.From, To: span.To + time.Duration(recovery)*time.Millisecond})
	}
}
