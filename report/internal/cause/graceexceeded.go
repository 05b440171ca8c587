package cause

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// The variants in which a longer grace period would not help.
const OpenWebSockets, IgnoredSignal Variant = "open-websockets", "ignored-signal"

// graceExceeded: a pod was killed at the end of its grace period.
var graceExceeded = cause{
	name: "grace-exceeded", event: deleted, afterSignal: true,
	scope: scope{path.Cut | path.Hang, func(a *analysis, p *candidate, during timeline.Span) bool { return p.Killed && a.isStopping(p, during) }, strong},
	inPod: func(a *analysis, d *path.Drop, p *candidate) strength {
		if !a.endedAtKill(d, p) {
			return ruledOut
		}
		return a.cutByStop(d, p)
	},
	seen: (*analysis).sawCut,
	clues: func(a *analysis, d *path.Drop, p *candidate) []Clue {
		return append(a.cutClues(d, p), clue(a.endedAtKill(d, p), "it ended as the pod was killed at the end of its grace period",
			"the pod was not killed then"))
	},
	explain: func(a *analysis, f *Finding) {
		pod, sleep := f.Pod, f.Pod.Server().Sleep()
		f.Longest = max(a.Total.Latency.Max, f.Drops.longest())
		f.addf("%s had not exited when the grace period of %s ran out%s.", f.podCount(), words.Duration(pod.Grace), f.exitCodes())

		// The kubelet allows 2 s after the hook, however little of the grace period is left.
		const leastAfterHook = 2 * time.Second
		hookUsedGrace := sleep > 0 && pod.Grace-sleep <= max(leastAfterHook, f.Longest)
		switch {
		case f.Drops.Mostly((*Drop).OnHeldWebSocket):
			f.Variant = OpenWebSockets
		case acceptedUntilKilled(pod) && !hookUsedGrace && pod.SignalKnown():
			f.Variant = IgnoredSignal
			f.addf("It still accepted connections %s after its stop signal.", words.Duration(pod.Stopped.From-pod.SignalAt))
			f.describeFirstProcess()
		}
	},
}

func acceptedUntilKilled(pod *timeline.Pod) bool {
	return pod.Killed && pod.Checked && pod.Stopped.From > max(pod.Exited.To-timeline.ExitDelay, pod.SignalAt+time.Second)
}

// describeFirstProcess says what the inside view showed of the process that gets the stop signal.
func (f *Finding) describeFirstProcess() {
	view := f.Pod.ServerView()
	switch wrapper, wrapped := view.Wrapper(); {
	case f.Pod.StoppedByHook():
	case wrapped && !timeline.HandlesTerm(wrapper):
		f.addf("The signal goes to %s, which does not catch SIGTERM, and not to %s under it.", wrapper.Name, view.Server().Name)
	case wrapped:
		f.addf("The signal goes to %s, and not to %s under it.", wrapper.Name, view.Server().Name)
	case wrapper.PID != 0 && !timeline.HandlesTerm(wrapper):
		f.addf("%s does not catch SIGTERM.", wrapper.Name)
	}
}

// endedAtKill reports whether the pod got SIGKILL, and d ended no earlier than that.
func (a *analysis) endedAtKill(d *path.Drop, p *candidate) bool {
	return p.Killed && d.End >= p.Deleted.From+p.Grace-a.Slack
}
