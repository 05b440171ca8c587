package monitor

import (
	"context"
	"errors"
	"fmt"

	"github.com/rollprobe/rollprobe/probe/internal/lock"
	"github.com/rollprobe/rollprobe/probe/internal/trigger"
)

// ErrNotAtRest is why a drill is skipped.
var ErrNotAtRest = errors.New("the workload is rolling, failing, being tuned or not being probed")

// Drill restarts the workload, and returns when Run has seen that rollout end.
func (m *Monitor) Drill(ctx context.Context) error {
	p := m.idle.Load()
	if p == nil {
		return ErrNotAtRest
	}
	restart := trigger.Restart(p.Targets[0].Workload)
	checking, cancel := p.Targets[0].Workload.Client.Bound(ctx)
	defer cancel()
	if err := restart.Check(checking); err != nil {
		return err
	}
	held, err := lock.Acquire(ctx, p.Targets[0].Workload)
	if err != nil {
		return fmt.Errorf("cannot make sure that no other run has the workload: %w", err)
	}
	defer held.Release()
	ended := make(chan struct{})
	if m.idle.Load() == nil || !m.drill.CompareAndSwap(nil, &ended) {
		return ErrNotAtRest
	}
	defer m.drill.CompareAndSwap(&ended, nil)
	if err := restart.Fire(ctx); err != nil {
		return err
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
	return errors.Join(append(restart.Warnings, held.Lost())...)
}

func (m *Monitor) endDrill() {
	if ended := m.drill.Swap(nil); ended != nil {
		close(*ended)
	}
}
