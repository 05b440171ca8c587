//go:build full || accuracy

package clustertest

import (
	"testing"
	"time"
)

const farRoundTrip = 120 * time.Millisecond

// farServer answers in 2 ms, and on its signal closes its listener and finishes its requests. It has a node port.
func farServer(t *testing.T, lifecycle string) fixture {
	t.Helper()
	s := goServer(t, containerPatch("web", "args: [-work=2ms, -drain=0s], "+lifecycle))
	s.patch("service/web", "{spec: {type: NodePort}}")
	s.awaitRoutes()
	return s
}

// runFar sends load to the node port from behind a link with a round trip.
func (s fixture) runFar(args ...string) *process {
	s.Helper()
	args = append([]string{"deploy/web", "--from", "local", "--via", "nodeport", "--connections", "new"}, args...)
	return start(s.T, append([]string{lab, "far", farRoundTrip.String(), binary}, s.runArguments(args...)...)...)
}

// A connection that is under way when the listener closes is reset a round trip later. That is no request cut in flight.
func TestFarLink(t *testing.T) {
	t.Parallel()
	t.Run("broken", func(t *testing.T) {
		t.Parallel()
		var record []string
		if *keep != "" {
			record = []string{"--record", *keep + "/endpoint-race-far-broken.rec"}
		}
		r := farServer(t, "lifecycle: null").runFar(record...).failsFor("endpoint-race")
		for _, finding := range r.Findings {
			if finding.Cause == "in-flight-cut" {
				t.Errorf("%d drops are in-flight-cut, though the server finishes its requests", finding.Dropped)
			}
		}
	})
	t.Run("fixed", func(t *testing.T) {
		t.Parallel()
		farServer(t, sleepThree).runFar().passes(3)
	})
}
