package metrics

import (
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	paceWindow = 10 * time.Second
	lateAfter  = 100 * time.Millisecond
)

// pace judges, window by window, whether the rate is held: as in a report, no request may go
// unsent, and no more than one in twenty may leave late.
type pace struct {
	began              time.Duration
	sent, late, unsent int
	// missed is the verdict on the last whole window.
	missed bool
}

func (p *pace) add(r recording.Request) {
	if r.Due-p.began >= paceWindow {
		*p = pace{began: r.Due, missed: p.unsent > 0 || p.late > max(1, p.sent/20)}
	}
	if p.sent++; r.Unsent {
		p.unsent++
	} else if r.Start-r.Due > lateAfter {
		p.late++
	}
}

func (p *pace) held() bool { return !p.missed && p.unsent == 0 }
