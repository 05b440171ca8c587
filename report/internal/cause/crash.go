package cause

import (
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// crash: a container restarted, for liveness, memory or a fault.
var crash = cause{
	name: "crash",
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		for i, c := range s.Crashes {
			if len(s.Routed) == 0 || s.FirstRouted().From > d.End || d.End < c.When.From {
				continue
			}
			// If it was the last ready pod, the empty Service is the crash's doing too.
			outage, emptied := timeline.Find(in.outages, c.When.Widen(usualLag/2))
			// A server whose helper has crashed, or that is about to fail its liveness probe, still answers.
			fits := d.is(noConnection|cut|hang) || d.is(badAnswer) && (c.Liveness || c.Container != s.Server().Name)
			if fits && (d.Start <= s.crashedUntil[i] || emptied && d.Start <= outage.To) {
				return strong
			}
		}
		return ruledOut
	},
	event: func(pod *timeline.Pod, d *Drop) (time.Duration, string) {
		return crashBehind(pod, d).When.To, "was seen to have crashed"
	},
	advise: func(_ *inquiry, f *Finding) {
		pod := f.Drops[0].Pods[0]
		c := crashBehind(pod, f.Drops[0])
		f.Evidence = fmt.Sprintf("Container %s ended with exit code %d in %s that had not been told to stop.",
			c.Container, c.Exit.Code, words.Count(len(f.Pods), "pod"))
		switch {
		case c.Exit.Reason == "OOMKilled":
			f.Evidence += " It ran out of memory."
			f.Fix = "Raise its memory limit, or find what uses the memory."
		case c.Liveness:
			f.Evidence += " Its liveness probe had failed."
			f.Fix = "Find why it stopped answering that probe. If it was only starting or busy, add a startup probe or " +
				"raise the liveness probe's time-out and failure threshold."
		default:
			f.Fix = fmt.Sprintf("The fault is in the application: 'kubectl logs --previous %s -c %s' shows its last words.", pod.Name, c.Container)
		}
	},
}

func crashBehind(pod *timeline.Pod, d *Drop) timeline.Crash {
	found := pod.Crashes[0]
	for _, c := range pod.Crashes {
		if c.When.From <= d.End {
			found = c
		}
	}
	return found
}
