package cause

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

func filter(drops []*Drop, keep func(*Drop) bool) []*Drop {
	return slices.DeleteFunc(slices.Clone(drops), func(d *Drop) bool { return !keep(d) })
}

func count(drops []*Drop, counts func(*Drop) bool) (total int) {
	for _, d := range drops {
		if counts(d) {
			total++
		}
	}
	return total
}

// latest is the greatest measure of any drop, and never negative.
func latest(drops []*Drop, measure func(*Drop) time.Duration) (greatest time.Duration) {
	for _, d := range drops {
		greatest = max(greatest, measure(d))
	}
	return greatest
}

func median(values []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// errorsOf names the commonest errors first.
func errorsOf(drops []*Drop) string {
	counts := map[string]int{}
	for _, d := range drops {
		counts[d.Error]++
	}
	return words.List(stats.ByCount(counts), 3)
}

// exitCodes gives " (exit code 143)" for the serving containers, or nothing where none is known.
func exitCodes(pods []*timeline.Pod) string {
	var codes []string
	for _, pod := range pods {
		if exit, known := pod.Exits[pod.Server().Name]; known && !slices.Contains(codes, strconv.Itoa(exit.Code)) {
			codes = append(codes, strconv.Itoa(exit.Code))
		}
	}
	if len(codes) == 0 {
		return ""
	}
	return fmt.Sprintf(" (exit code %s)", words.List(codes, 3))
}
