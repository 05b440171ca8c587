package stats

import (
	"math"
	"slices"
)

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
