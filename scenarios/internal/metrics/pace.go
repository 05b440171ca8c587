package metrics

import (
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const paceWindow = 10 * time.Second

// pace judges, window by window, whether the rate is held, by the same rule as a report.
type pace struct {
	began              time.Duration
	sent, late, unsent int
	// missed is the verdict on the last whole window.
	missed bool
}

func (p *pace) add(r recording.Request) {
	if r.Due-p.began >= paceWindow {
		*p = pace{began: r.Due, missed: p.unsent > 0 || recording.TooManyLate(p.late, p.sent)}
	}
	if p.sent++; r.Unsent {
		p.unsent++
	} else if r.Start-r.Due > recording.LateAfter {
		p.late++
	}
}

func (p *pace) held() bool { return !p.missed && p.unsent == 0 }
