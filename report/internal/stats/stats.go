// Package stats has the counting and the statistical tests that reports need.
package stats

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"
)

// With 2^subBucketBits buckets for each power of two, a quantile is within 1%.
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
	for index >= len(h.counts) {
		h.counts = append(h.counts, 0)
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

// Exceeds reports whether count is too high to be chance, for independent events that average expected.
// By the Chernoff bound, it is wrongly true at most about once in a thousand times.
func Exceeds(count int, expected float64) bool {
	n := float64(count)
	return n > expected && n*math.Log(n/expected)-(n-expected) > math.Log(1000)
}

// Entry returns the value for a key, and adds a zero value if there is none.
func Entry[K comparable, V any](entries map[K]*V, key K) *V {
	entry := entries[key]
	if entry == nil {
		entry = new(V)
		entries[key] = entry
	}
	return entry
}

// ByCount orders the keys of counts with the largest first.
func ByCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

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
