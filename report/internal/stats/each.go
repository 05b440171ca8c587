package stats

import "time"

// Each gives the durations that were counted, each within 1%, from the shortest on.
func (h *Histogram) Each(yield func(d time.Duration, count int)) {
	for index, count := range h.counts {
		if count > 0 {
			yield(h.middle(index), count)
		}
	}
}

func (h *Histogram) middle(index int) time.Duration {
	shift := max(0, index>>subBucketBits-1)
	return min(h.Max, time.Duration((index-shift<<subBucketBits)<<shift+1<<shift/2)*time.Microsecond)
}
