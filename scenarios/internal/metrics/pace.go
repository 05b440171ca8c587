package metrics

import (
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const paceWindow = 10 * time.Second

// pace tracks whether requests are sent on time. It applies a report's rule to each paceWindow.
type pace struct {
	began              time.Duration
	sent, late, unsent int
	// missed is set if the rate was not held in the last whole window.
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
