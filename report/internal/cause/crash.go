package cause

import (
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// The variants of a crash, where the kubelet gave a reason.
const OutOfMemory, FailedLiveness Variant = "out-of-memory", "failed-liveness"

// crash: a container exited in a pod that nobody had deleted.
var crash = cause{
	name:  "crash",
	scope: scope{^path.Symptom(0), func(_ *analysis, p *candidate, _ timeline.Span) bool { return len(p.Crashes) > 0 }, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		for i, c := range p.Crashes {
			if len(p.Routed) == 0 || p.FirstRouted.From > d.End || d.End < c.When.From {
				continue
			}
			// If it was the last ready pod, the crash also explains the drops while the Service was empty.
			outage, emptied := timeline.Find(a.Outages, c.When.Widen(path.UsualLag/2))
			// A server still answers when another container has crashed, or when it is about to fail its liveness probe.
			fits := d.Is(path.NoConnection|path.Cut|path.Hang) || d.Is(path.BadAnswer) && (c.Liveness || c.Container != p.Server().Name)
			if fits && (d.Start <= p.crashedUntil[i] && !a.acceptedDespite(c, d, p) || emptied && d.Start <= outage.To) {
				return strong
			}
		}
		return ruledOut
	},
	seen: func(a *analysis, d *path.Drop, p *candidate) bool {
		return d.Reached != nil || p.Checked && a.hopKnown(d)
	},
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		if len(p.Crashes) == 0 {
			return []Clue{{Text: "no container of the pod ended before its deletion"}}
		}
		c := lastCrashBefore(p.Pod, d.End)
		return []Clue{
			{c.When.Widen(path.UsualLag).Holds(d.End), "it failed " + offset(d.End, c.When.To) + " container " + c.Container + " was seen to have ended"},
			reachedClue(d), against(a.acceptedDespite(c, d, p), "the pod's port was open then"),
		}
	},
	event: func(pod *timeline.Pod, d *path.Drop) (time.Duration, string) {
		return lastCrashBefore(pod, d.End).When.To, "was seen to have crashed"
	},
	explain: func(_ *analysis, f *Finding) {
		c := lastCrashBefore(f.Pod, f.Drops[0].End)
		f.Container.Name = c.Container
		f.addf("Container %s ended with exit code %d in %s that had not been told to stop.", c.Container, c.Exit.Code, f.podCount())
		switch {
		case c.Exit.Reason == "OOMKilled":
			f.Variant = OutOfMemory
			f.addf("It ran out of memory.")
		case c.Liveness:
			f.Variant = FailedLiveness
			f.addf("Its liveness probe had failed.")
		}
	},
}

// acceptedDespite reports whether d failed to connect while checks found the pod's port open.
// A crash and its restart can fall between two checks, so they count only if they saw that crash.
func (a *analysis) acceptedDespite(c timeline.Crash, d *path.Drop, p *candidate) bool {
	return d.Reached == nil && !d.Is(^path.NoConnection) &&
		p.Port(p.Spec.Port, a.Attempt(d)) == timeline.Open && p.Port(p.Spec.Port, c.When) != timeline.Open
}

func lastCrashBefore(pod *timeline.Pod, t time.Duration) timeline.Crash {
	for _, c := range slices.Backward(pod.Crashes) {
		if c.When.From <= t {
			return c
		}
	}
	return pod.Crashes[0]
}
