package timeline

import (
	"net/http"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// longestRoundTrip is more than any link on Earth takes, by a geostationary satellite too.
const longestRoundTrip = 800 * time.Millisecond

// handshakes is how many round trips a new connection takes before it can carry a request.
func (r *Run) handshakes() int {
	if slices.Contains([]string{"https", "h2", "grpcs", "wss"}, r.Load.Protocol) {
		return 2
	}
	return 1
}

// Setup is how long that takes.
func (r *Run) Setup() time.Duration { return time.Duration(r.handshakes()) * r.RoundTrip }

// trips counts the round trips that a drop made, if it made them all.
func (r *Run) trips(d *Drop) int {
	if d.Reused || d.Stage == recording.Connecting {
		return 1
	}
	return 1 + r.handshakes()
}

// TimeOnNetwork is how much of a request's latency is the way there and back, on a new connection if the load makes any.
func (r *Run) TimeOnNetwork() time.Duration { return r.transit + r.RoundTrip/2 }

// moveToServer takes the way there and back out of each drop's times, so that they can be compared with the pods' own.
func (r *Run) moveToServer(drops []Drop) {
	for _, sender := range r.Senders {
		r.RoundTrip = max(r.RoundTrip, min(sender.RoundTrip, longestRoundTrip))
	}
	if r.RoundTrip == 0 {
		r.RoundTrip = r.estimateRoundTrip(drops)
	}
	if r.transit = r.RoundTrip / 2; r.ByLane[recording.NewLane] != nil {
		r.transit += r.Setup()
	}
	for i := range drops {
		d := &drops[i]
		d.End = max(d.Start, d.End-r.RoundTrip/2)
		d.Start = min(d.End, d.Start+time.Duration(r.trips(d))*r.RoundTrip-r.RoundTrip/2)
	}
}

// estimateRoundTrip serves recordings that did not measure it. A refusal takes no work, so refusals all take the same
// time, whereas requests that are cut together take as much longer as they were sent earlier.
func (r *Run) estimateRoundTrip(drops []Drop) time.Duration {
	quickest, pairs, alike := Never, 0, 0
	var last *Drop
	for i := range drops {
		d := &drops[i]
		each := d.Took() / time.Duration(r.trips(d))
		if d.Reused || d.Error != recording.Refused && d.Status != http.StatusBadGateway || each > longestRoundTrip {
			continue
		}
		if pairs++; last != nil && 4*(d.Took()-last.Took()).Abs() < (d.Start-last.Start).Abs() {
			alike++
		}
		last, quickest = d, min(quickest, each)
	}
	// A distance under Slack changes nothing.
	if alike < 3 || 2*alike < pairs || quickest < r.Slack || quickest > r.ByPhase[0].Latency.Quantile(0.5) {
		return 0
	}
	return quickest
}
