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

// Mean is the arithmetic mean, or 0 for no values.
func Mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(max(1, len(values)))
}

// SmallestP is the least that RankTest can return for samples of these sizes.
func SmallestP(before, after int) float64 {
	ways := 1.0
	for i := 1; i <= after; i++ {
		ways = ways * float64(before+i) / float64(i)
	}
	return 1 / ways
}

// RankTest is the one-sided Mann-Whitney test: the chance that after ranks this high, or higher,
// if both samples come from one source. It is exact, ties included, for up to 60 values.
func RankTest(before, after []float64) float64 {
	const exactUpTo = 60
	all := slices.Sorted(slices.Values(slices.Concat(before, after)))
	// Ranks are doubled, so that the average rank of tied values is a whole number.
	rank := func(value float64) int {
		first, _ := slices.BinarySearch(all, value)
		next, _ := slices.BinarySearch(all, math.Nextafter(value, math.Inf(1)))
		return first + next + 1
	}
	observed := 0
	for _, value := range after {
		observed += rank(value)
	}
	ranks := make([]int, len(all))
	for i, value := range all {
		ranks[i] = rank(value)
	}
	if len(all) > exactUpTo {
		return normalTail(ranks, len(after), observed)
	}

	// ways[k][sum] counts the choices of k values whose ranks add up to sum.
	ways := make([][]float64, len(after)+1)
	for k := range ways {
		ways[k] = make([]float64, len(all)*(len(all)+1)+1)
	}
	ways[0][0] = 1
	for _, r := range ranks {
		for k := len(after); k > 0; k-- {
			for sum := r; sum <= min(k*r, len(ways[k])-1); sum++ { // the ranks so far are r at most
				ways[k][sum] += ways[k-1][sum-r]
			}
		}
	}
	var tail, total float64
	for sum, count := range ways[len(after)] {
		if total += count; sum >= observed {
			tail += count
		}
	}
	return tail / total
}

func normalTail(ranks []int, chosen, observed int) float64 {
	n, k := float64(len(ranks)), float64(chosen)
	var spread float64
	for _, r := range ranks {
		spread += math.Pow(float64(r)-(n+1), 2)
	}
	if spread == 0 {
		return 1
	}
	z := (float64(observed) - 1 - k*(n+1)) / math.Sqrt(spread*k*(n-k)/(n*(n-1)))
	return math.Erfc(z/math.Sqrt2) / 2
}
