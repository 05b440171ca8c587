package stats

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var h Histogram
		values := make([]time.Duration, 1+random.IntN(500))
		for i := range values {
			values[i] = time.Duration(math.Exp(20*random.Float64())) * time.Microsecond
			h.Add(values[i])
		}
		slices.Sort(values)
		for _, q := range []float64{0.001, 0.5, 0.9, 0.99, 1} {
			got, want := h.Quantile(q), values[int(math.Ceil(q*float64(len(values))))-1]
			if (got-want).Abs() > want/100 || got > h.Max {
				t.Fatalf("quantile %g of %d values is %s, want %s and at most %s", q, len(values), got, want, h.Max)
			}
		}
	}
	if got := new(Histogram).Quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %s, want 0", got)
	}
}

// wins counts pairs instead of ranks, so that it is independent of how RankTest works.
func wins(before, after []float64) (count float64) {
	for _, b := range before {
		for _, a := range after {
			if a > b {
				count++
			} else if a == b {
				count += 0.5
			}
		}
	}
	return count
}

func byEnumeration(before, after []float64) float64 {
	all, observed := slices.Concat(before, after), wins(before, after)
	var asHigh, splits float64
	for chosen := range uint(1) << len(all) {
		if bits.OnesCount(chosen) != len(after) {
			continue
		}
		var sides [2][]float64
		for i, value := range all {
			sides[chosen>>i&1] = append(sides[chosen>>i&1], value)
		}
		if splits++; wins(sides[0], sides[1]) >= observed {
			asHigh++
		}
	}
	return asHigh / splits
}

func sample(random *rand.Rand, size, kinds int) []float64 {
	values := make([]float64, size)
	for i := range values {
		values[i] = float64(random.IntN(kinds))
	}
	return values
}

func TestRankTestAgreesWithEnumeration(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		kinds := 1 + random.IntN(12)
		before, after := sample(random, 1+random.IntN(6), kinds), sample(random, 1+random.IntN(6), kinds)
		if got, want := RankTest(before, after), byEnumeration(before, after); math.Abs(got-want) > 1e-12 {
			t.Fatalf("RankTest(%v, %v) = %g, want %g", before, after, got, want)
		}
	}
}

func TestSmallestPIsThatOfAClearSplit(t *testing.T) {
	values := []float64{1, 2, 3, 4, 5, 6, 7, 8}
	for split := 1; split < len(values); split++ {
		if got, want := SmallestP(split, len(values)-split), byEnumeration(values[:split], values[split:]); math.Abs(got-want) > 1e-12 {
			t.Errorf("SmallestP(%d, %d) = %g, want %g", split, len(values)-split, got, want)
		}
	}
}

func TestRankTestOfLargeSamplesAgreesWithShuffling(t *testing.T) {
	const shuffles = 4000
	random := rand.New(rand.NewPCG(3, 3))
	before, after := sample(random, 40, 10), sample(random, 35, 12)
	all, observed, asHigh := slices.Concat(before, after), wins(before, after), 0.0
	for range shuffles {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		if wins(all[:len(before)], all[len(before):]) >= observed {
			asHigh++
		}
	}
	if got, want := RankTest(before, after), asHigh/shuffles; math.Abs(got-want) > 0.02 {
		t.Errorf("got %g, want about %g", got, want)
	}
	if got := RankTest(make([]float64, 40), make([]float64, 40)); got != 1 {
		t.Errorf("equal values give %g, want 1", got)
	}
}

func TestExceedsErrsOnceInAThousandAtMost(t *testing.T) {
	for _, expected := range []float64{0.01, 0.5, 3, 40, 400} {
		tail, chance := 1.0, math.Exp(-expected)
		for count := 0; !Exceeds(count, expected); count++ {
			tail, chance = tail-chance, chance*expected/float64(count+1)
		}
		if tail > 1e-3 || tail < 1e-6 {
			t.Errorf("with %g expected, chance passes the limit with probability %g", expected, tail)
		}
	}
}
