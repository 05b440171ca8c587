package cause

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

type Finding struct {
	Cause string
	Drops Drops
	// Pods lists the likeliest pod of each drop, once each.
	Pods []*timeline.Pod
	// Alternatives counts, by cause, the drops that another cause fits as well.
	Alternatives map[string]int
	Evidence     string

	// The rest are the facts behind the evidence on which a fix depends. A cause sets only those that apply to it.
	Variant Variant
	// Pod is the pod that stands for all of them, and Container the container at fault in it.
	Pod       *timeline.Pod
	Container recording.ContainerSpec
	// Lag is how long after a deletion requests still arrived, and Longest how long a request can take.
	Lag, Longest time.Duration
}

// Variant tells apart forms of one cause that need different fixes. The usual form has none.
type Variant string

func newFinding(cause string, drops Drops) Finding {
	f, listed := Finding{Cause: cause, Drops: drops}, map[*timeline.Pod]bool{}
	for _, d := range drops {
		if len(d.Pods) > 0 && !listed[d.Pods[0]] {
			f.Pods, listed[d.Pods[0]] = append(f.Pods, d.Pods[0]), true
			f.Pod = f.Pods[0]
		}
		for _, other := range d.Alternatives {
			if f.Alternatives == nil {
				f.Alternatives = map[string]int{}
			}
			f.Alternatives[other]++
		}
	}
	return f
}

func (f *Finding) addf(format string, args ...any) {
	f.Evidence = strings.TrimPrefix(f.Evidence+" "+fmt.Sprintf(format, args...), " ")
}

func (f *Finding) podCount() string { return words.Count(len(f.Pods), "pod") }

// exitCodes gives " (exit code 143)" for the serving containers, or nothing where no code is known.
func (f *Finding) exitCodes() string {
	var codes []string
	for _, pod := range f.Pods {
		if exit, known := pod.Exits[pod.Server().Name]; known && !slices.Contains(codes, strconv.Itoa(exit.Code)) {
			codes = append(codes, strconv.Itoa(exit.Code))
		}
	}
	if len(codes) == 0 {
		return ""
	}
	return fmt.Sprintf(" (exit code %s)", words.List(codes, 3))
}

// Drops are some of a run's drops, in the order in which they were sent.
type Drops []*Drop

func (drops Drops) Count(matches func(*Drop) bool) (total int) {
	for _, d := range drops {
		if matches(d) {
			total++
		}
	}
	return total
}

// Mostly reports whether over half of the drops match.
func (drops Drops) Mostly(matches func(*Drop) bool) bool { return 2*drops.Count(matches) > len(drops) }

func (drops Drops) filter(keep func(*Drop) bool) Drops {
	return slices.DeleteFunc(slices.Clone(drops), func(d *Drop) bool { return !keep(d) })
}

// greatest returns the greatest measure of any drop, and at least 0.
func (drops Drops) greatest(measure func(*Drop) time.Duration) (greatest time.Duration) {
	for _, d := range drops {
		greatest = max(greatest, measure(d))
	}
	return greatest
}

// lag is the longest time from the deletion of a drop's pod to the sending of the drop.
func (drops Drops) lag() time.Duration {
	return drops.greatest(func(d *Drop) time.Duration { return d.Start - d.Pods[0].Deleted.To })
}

// longest is the longest that a drop had been in flight when it failed.
func (drops Drops) longest() time.Duration {
	return drops.greatest(func(d *Drop) time.Duration { return d.Failed - d.Start })
}

func (drops Drops) errors() string {
	counts := map[string]int{}
	for _, d := range drops {
		counts[d.Error]++
	}
	return words.List(stats.ByCount(counts), 3)
}
