package agent

import "time"

// maxDrift is how fast two machines' monotonic clocks are taken to move apart, at worst.
const maxDrift = 100e-6

// clock converts an agent's time to the prober's, from the shortest recent ping. It uses no wall clock.
type clock struct {
	// offset is added to the agent's times. measured is when it was measured, on the prober's clock.
	offset, measured time.Duration
	halfTrip         time.Duration
	samples          int
}

// observe takes one ping: sent and back are on the prober's clock, and there is on the agent's.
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
