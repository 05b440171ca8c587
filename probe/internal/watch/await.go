package watch

import (
	"context"
	"fmt"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// AwaitSteady waits, with no load and no recording, until nothing of target is rolling.
func AwaitSteady(ctx context.Context, target *workload.Workload, timeout, stallTimeout time.Duration, observe func(Snapshot)) error {
	// Some controllers take a moment to say that a change has left them with work to do.
	const pollEvery, steadyFor = 100 * time.Millisecond, 500 * time.Millisecond
	began := time.Now()
	watcher, err := Start(ctx, target, &route.Route{}, began, func(recording.Fact) {}, func([]podcheck.Pod) {})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for unsteady, unhindered := began, began; ctx.Err() == nil; time.Sleep(pollEvery) {
		state := watcher.Snapshot(time.Now())
		if state.Steady() {
			if time.Since(unsteady) >= steadyFor {
				return nil
			}
			continue
		}
		if unsteady = time.Now(); state.Obstacle.Reason == "" {
			unhindered = unsteady
		}
		if time.Since(began) > timeout || time.Since(unhindered) > state.Patience(stallTimeout) {
			return fmt.Errorf("%s did not become available (%s)", target, state.Waiting)
		}
		observe(state)
	}
	return ctx.Err()
}
