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

// AwaitSteady waits until target has no rollout in progress. It sends no load and records nothing.
func AwaitSteady(ctx context.Context, target *workload.Workload, timeout, stallTimeout time.Duration, observe func(Snapshot)) error {
	// Some controllers report a new rollout only after a moment, so the workload must stay steady for steadyFor.
	const pollEvery, steadyFor = 100 * time.Millisecond, 500 * time.Millisecond
	began := time.Now()
	watcher, err := Start(ctx, target, &route.Route{}, began, func(recording.Fact) {}, func([]podcheck.Pod) {})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for lastUnsteady, lastClear := began, began; ctx.Err() == nil; time.Sleep(pollEvery) {
		state := watcher.Snapshot(time.Now())
		if state.Steady() {
			if time.Since(lastUnsteady) >= steadyFor {
				return nil
			}
			continue
		}
		if lastUnsteady = time.Now(); state.Obstacle.Reason == "" {
			lastClear = lastUnsteady
		}
		if time.Since(began) > timeout || time.Since(lastClear) > state.StallsAfter(stallTimeout) {
			return fmt.Errorf("%s did not become available (%s)", target, state.Waiting)
		}
		observe(state)
	}
	return ctx.Err()
}
