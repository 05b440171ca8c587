package cause

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// graceExceeded: it was killed at the end of its grace period.
var graceExceeded = cause{
	name: "grace-exceeded", event: deleted, afterSignal: true,
	inPod: func(in *inquiry, d *Drop, s *suspect) strength {
		if !in.killedUnder(d, s) {
			return ruledOut
		}
		return in.cutBy(d, s)
	},
	advise: func(in *inquiry, f *Finding) {
		pod := f.Pods[0]
		server := pod.Server()
		sleep := server.Sleep()
		longest := max(in.Total.Latency.Max, latest(f.Drops, func(d *Drop) time.Duration { return d.Failed - d.Start }))
		f.Evidence = fmt.Sprintf("%s had not exited when the grace period of %s ran out%s.",
			words.Count(len(f.Pods), "pod"), words.Duration(pod.Grace), exitCodes(f.Pods))

		if 2*count(f.Drops, wasHeld) > len(f.Drops) {
			f.Fix = "A held WebSocket never finishes by itself, so a longer grace period only delays the cut. " + in.properStop(f.Drops) +
				" Check too that the signal reaches it: a shell as the first process may swallow it."
			return
		}

		// The kubelet leaves 2 s after the hook, however little of the grace period is left.
		const leastAfterHook = 2 * time.Second
		hookSpentIt := sleep > 0 && pod.Grace-sleep <= max(leastAfterHook, longest)
		keptWorking := pod.Checked && pod.Stopped.From > pod.Exited.To-timeline.ExitDelay &&
			pod.Stopped.From > pod.SignalAt+time.Second
		if keptWorking && !hookSpentIt && pod.SignalKnown() {
			f.Evidence += fmt.Sprintf(" It still accepted connections %s after its stop signal.",
				words.Duration(pod.Stopped.From-pod.SignalAt))
			f.Fix = "The application did not act on its stop signal, so a longer grace period only delays the kill. " +
				"On that signal it should close kept connections, finish its requests and exit."
			if slices.Contains([]string{"sh", "bash", "ash", "dash"}, server.Program) {
				f.Fix += " Its first process is a shell, which passes no signal on: start the server with exec."
			} else {
				f.Fix += " Check that the signal reaches it: a shell or a wrapper as the first process may swallow it."
			}
			return
		}
		grace := wholeSeconds(max(2*pod.Grace, sleep+2*longest+5*time.Second))
		f.Fix = fmt.Sprintf("Set terminationGracePeriodSeconds to %d: it must cover the preStop hook (%s) and then "+
			"the slowest request (at least %s).", grace, words.Duration(sleep), words.Duration(longest))
		f.Patch = podPatch(object{"terminationGracePeriodSeconds": grace})
	},
}

// killedUnder reports whether d failed as late as the SIGKILL of a pod that got one.
func (in *inquiry) killedUnder(d *Drop, s *suspect) bool {
	return s.Killed() && d.End >= s.Deleted.From+s.Grace-in.Slack
}
