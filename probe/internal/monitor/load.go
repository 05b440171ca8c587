package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	tickEvery = 100 * time.Millisecond
	// Planning again every replanEvery finds what no watch shows, such as an Ingress's new address or a renewed certificate.
	replanEvery = time.Minute
)

type inbox struct {
	mu       sync.Mutex
	facts    []recording.Fact
	requests []recording.Request
}

func (in *inbox) Fact(fact recording.Fact) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.facts = append(in.facts, fact)
}

func (in *inbox) Request(request recording.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests = append(in.requests, request)
}

func (in *inbox) take() (facts []recording.Fact, requests []recording.Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	facts, requests, in.facts, in.requests = in.facts, in.requests, nil, nil
	return facts, requests
}

// probe sends load and records until the plan no longer matches the cluster, and returns why it does not.
func (m *Monitor) probe(ctx context.Context, p *plan.Plan, observer Observer) error {
	var running sync.WaitGroup
	ctx, stop := context.WithCancelCause(ctx)
	defer running.Wait()
	defer stop(nil)

	epoch, inbox := time.Now(), &inbox{}
	source, err := p.NewSender(epoch, inbox)
	if err != nil {
		return err
	}
	watcher, err := watch.Start(ctx, p.Targets[0].Workload, p.Targets[0].Route, epoch, inbox.Fact, source.SetPods)
	if err != nil {
		stop(err)
	} else {
		defer watcher.Stop()
		m.watchRoute(ctx, p, &running, stop, func(object string) {
			inbox.Fact(recording.Fact{At: max(0, time.Since(epoch)-tickEvery), Deleted: &recording.Deleted{Object: object}})
			stop(errors.New(object + " was deleted"))
		})
		m.awaitRoute(ctx, watcher, stop)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	sp := newSplitter(p, m, epoch, watcher, inbox, observer)
	running.Go(func() { stop(source.Run(ctx)) })
	for ticks := time.Tick(tickEvery); ctx.Err() == nil; {
		if err := sp.tick(); err != nil {
			stop(err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	m.idle.Store(nil)
	running.Wait()
	sp.finish(context.Cause(ctx))
	return context.Cause(ctx)
}

// awaitRoute gives the nodes time to learn of a new Service or pod. Load sent sooner would invent drops.
func (m *Monitor) awaitRoute(ctx context.Context, watcher *watch.Watcher, stop context.CancelCauseFunc) {
	if s := watcher.Snapshot(time.Now()); s.Available == 0 {
		stop(fmt.Errorf("%s has no available pod (%s)", m.Workload, cmp.Or(s.Waiting, "waiting for one")))
	}
	select {
	case <-time.After(m.options.SettleTime):
	case <-ctx.Done():
	}
}

// watchRoute stops the load when the route has changed, as a deleted Service's address may be given to another.
func (m *Monitor) watchRoute(ctx context.Context, p *plan.Plan, running *sync.WaitGroup, stop context.CancelCauseFunc, deleted func(object string)) {
	edited := make(chan struct{}, 1)
	for _, service := range p.Targets[0].Route.Crossed() {
		running.Go(func() {
			watch.Service(ctx, p.Targets[0].Workload.Client, service, func(gone bool) {
				if gone {
					deleted("service/" + service.Name)
				}
				select {
				case edited <- struct{}{}:
				default:
				}
			})
		})
	}
	p.Targets[0].Route.Services = nil // a namespace may have many, and a plan lasts for months

	running.Go(func() {
		for ticks := time.Tick(replanEvery); ; {
			urgent := false
			select {
			case <-ticks:
			case <-edited:
				urgent = true
			case <-ctx.Done():
				return
			}
			// If no plan can be made now, as when the API server is down, keep the old one.
			if fresh, err := m.Prepare(ctx); err == nil && !sameLoad(fresh, p) && (urgent || !m.rolling.Load()) {
				stop(errors.New("the way to the pods has changed"))
			}
		}
	})
}

func sameLoad(a, b *plan.Plan) bool {
	x, y := a.Sender, b.Sender
	x.Load.Backends, y.Load.Backends = 0, 0
	// It follows from Load, with the same count of backends.
	x.Lanes.Ask, y.Lanes.Ask = nil, nil
	return reflect.DeepEqual(x, y) && a.Targets[0].Route.TargetPort == b.Targets[0].Route.TargetPort &&
		a.Header.Workload.Service == b.Header.Workload.Service
}
