// Package stats holds the little statistics that reports need.
package stats

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// subBuckets to each power of two keep a quantile within 1%.
const subBucketBits = 6

// Histogram counts durations. Unlike a t-digest, it gives the same answer in any order of arrival.
type Histogram struct {
	Count  int
	Max    time.Duration
	counts []int
}

// Add counts one duration, which is not negative.
func (h *Histogram) Add(d time.Duration) {
	micros := uint64(d.Microseconds())
	shift := max(0, bits.Len64(micros)-subBucketBits-1)
	index := shift<<subBucketBits + int(micros>>shift)
	if index >= len(h.counts) {
		h.counts = append(h.counts, make([]int, index+1-len(h.counts))...)
	}
	h.counts[index]++
	h.Count++
	h.Max = max(h.Max, d)
}

// Quantile returns the duration that the share q does not exceed, or 0 when there is none.
func (h *Histogram) Quantile(q float64) time.Duration {
	left := int(math.Ceil(q * float64(h.Count)))
	for index, count := range h.counts {
		if left -= count; left <= 0 && count > 0 {
			return h.middle(index)
		}
	}
	return 0
}

// Exceeds reports whether count is too many to be chance, where independent events average expected.
// It errs about once in a thousand times at most, by the Chernoff bound.
func Exceeds(count int, expected float64) bool {
	n := float64(count)
	return n > expected && n*math.Log(n/expected)-(n-expected) > math.Log(1000)
}

// ByCount orders the keys of counts with the largest first.
func ByCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}
