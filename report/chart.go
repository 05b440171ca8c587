package report

import (
	"time"

	"github.com/rollprobe/rollprobe/report/internal/cause"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// chart is what pictures of a run need beyond the report's own fields.
type chart struct {
	run   *timeline.Run
	drops []cause.Drop
}

// axis is the stretch in which load ran.
func (c *chart) axis() timeline.Span {
	from := c.run.Phases[0].From
	return timeline.Span{From: from, To: max(from+time.Millisecond, c.run.Phases[len(c.run.Phases)-1].To)}
}
