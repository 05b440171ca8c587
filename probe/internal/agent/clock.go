package agent

import "time"

// maxDrift is how fast two machines' monotonic clocks are taken to move apart, at worst.
const maxDrift = 100e-6

// clock relates an agent's time to the prober's, from the best round trip so far.
// Neither side's wall clock plays any part.
type clock struct {
	// offset is added to the agent's times. It was measured at the prober's time measured.
	offset, measured time.Duration
	halfTrip         time.Duration
	samples          int
}

// observe takes a ping that left at sent, reached the agent at its time there, and was back at back.
func (c *clock) observe(sent, there, back time.Duration) {
	halfTrip := (back - sent) / 2
	if c.samples++; c.samples == 1 || halfTrip < c.errorAt(back) {
		c.offset, c.measured, c.halfTrip = sent+halfTrip-there, back, halfTrip
	}
}

// errorAt bounds the offset's error at the prober's time now.
func (c *clock) errorAt(now time.Duration) time.Duration {
	return c.halfTrip + time.Duration(maxDrift*float64(now-c.measured))
}
