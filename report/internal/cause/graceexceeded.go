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
	explain: func(a *analysis, f *Finding) {
		pod, sleep := f.Pod, f.Pod.Server().Sleep()
		f.Longest = max(a.Total.Latency.Max, f.Drops.longest())
		f.addf("%s had not exited when the grace period of %s ran out%s.", f.podCount(), words.Duration(pod.Grace), f.exitCodes())

		// The kubelet allows 2 s after the hook, however little of the grace period is left.
		const leastAfterHook = 2 * time.Second
		hookUsedGrace := sleep > 0 && pod.Grace-sleep <= max(leastAfterHook, f.Longest)
		keptAccepting := pod.Checked && pod.Stopped.From > max(pod.Exited.To-timeline.ExitDelay, pod.SignalAt+time.Second)
		switch {
		case f.Drops.Mostly((*Drop).OnHeldWebSocket):
			f.Variant = OpenWebSockets
		case keptAccepting && !hookUsedGrace && pod.SignalKnown():
			f.Variant = IgnoredSignal
			f.addf("It still accepted connections %s after its stop signal.", words.Duration(pod.Stopped.From-pod.SignalAt))
		}
	},
}

// endedAtKill reports whether the pod got SIGKILL, and d ended no earlier than that.
func (a *analysis) endedAtKill(d *path.Drop, p *candidate) bool {
	return p.Killed && d.End >= p.Deleted.From+p.Grace-a.Slack
}
