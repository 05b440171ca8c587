package cause

import (
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// lateRegistration: the old pods had gone before the proxy in front had begun to use the new ones.
var lateRegistration = cause{
	name: "late-registration",
	inRun: func(_ *analysis, d *path.Drop) strength {
		switch {
		case d.Symptom == path.NoPod:
			return strong
		case d.Is(path.NoPod):
			return possible
		}
		return ruledOut
	},
	seen: func(a *analysis, d *path.Drop, _ *candidate) bool { return d.NoBackend || a.Unregistered.PodsAnswered },
	clues: func(a *analysis, d *path.Drop, _ *candidate) []Clue {
		return []Clue{
			clue(a.Proxied, "a proxy may be on the way", "the load goes straight to the pods"),
			clue(a.Unregistered.Holds(d.Start), "nothing got through then, and only new pods were in the Service",
				"it is not part of an outage that began as the old pods left"),
			clue(d.NoBackend, "the proxy says that it had no pod to try", ""),
			clue(a.Unregistered.Holds(d.Start) && a.Unregistered.PodsAnswered, "the new pods answered direct requests well", ""),
		}
	},
	explain: func(a *analysis, f *Finding) {
		u := a.Unregistered
		f.Lag = u.To - a.FirstNewReady
		f.addf("For %s every request failed (%s), with the old pods out of the Service and %s ready.",
			words.Duration(u.To-u.From), f.Drops.errors(), words.Count(a.ReadyAt(u.To), "new pod"))
		if u.Ended {
			f.addf("The first answer through the front came %s after the first new pod was ready.", words.Duration(f.Lag))
		} else {
			f.addf("The front still used none as the run ended, %s after the first was ready: a longer --settle-time may show the lag.", words.Duration(f.Lag))
		}
		if f.Drops.Mostly(func(d *Drop) bool { return d.NoBackend }) {
			f.addf("It says that it had no pod to try.")
		}
		if u.PodsAnswered {
			f.addf("The pods answered direct requests well meanwhile.")
		}
		if failed, checked := a.ServiceFailed(timeline.Span{From: u.From + path.UsualLag, To: u.To}); checked && !failed {
			f.addf("Connections to the Service worked.")
		}
	},
}
