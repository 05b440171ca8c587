package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/internal/watch"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	monitorEvery = 100 * time.Millisecond
	// replanEvery finds what no watch shows, such as an Ingress's new address or a renewed certificate.
	replanEvery = time.Minute
)

// inbox gathers what happens between two turns of a monitor.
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

// hold sends load for as long as a plan fits the cluster, and returns why it no longer does.
func (m *Monitor) hold(ctx context.Context, plan *Plan, observer Observer) error {
	var running sync.WaitGroup
	ctx, stop := context.WithCancelCause(ctx)
	defer running.Wait()
	defer stop(nil)

	epoch, news := time.Now(), &inbox{}
	source, err := sender.New(plan.sender, epoch, news)
	if err != nil {
		return err
	}
	watcher, err := watch.Start(ctx, plan.workload, plan.route, epoch, news.Fact, source.SetPods)
	if err != nil {
		stop(err)
	} else {
		defer watcher.Stop()
		m.guardRoute(ctx, plan, &running, stop, func(object string) {
			news.Fact(recording.Fact{At: max(0, time.Since(epoch)-monitorEvery), Deleted: &recording.Deleted{Object: object}})
			stop(errors.New(object + " was deleted"))
		})
		m.awaitRoute(ctx, watcher, stop)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	e := newEditor(plan, m, epoch, watcher, news, observer)
	running.Go(func() { stop(source.Run(ctx)) })
	for ticks := time.Tick(monitorEvery); ctx.Err() == nil; {
		if err := e.turn(); err != nil {
			stop(err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	m.resting.Store(nil)
	running.Wait()
	e.finish(context.Cause(ctx))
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

// guardRoute stops the load when its way has changed. A deleted Service's address may become anyone's.
func (m *Monitor) guardRoute(ctx context.Context, plan *Plan, running *sync.WaitGroup, stop context.CancelCauseFunc, deleted func(object string)) {
	edited := make(chan struct{}, 1)
	for _, service := range plan.route.OnTheWay() {
		running.Go(func() {
			watch.Service(ctx, plan.workload.Client, service, func(gone bool) {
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
	plan.route.Services = nil // a namespace may have many, and a plan lasts for months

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
			// A plan that cannot be made now, as in an outage of the API, leaves the old one the best there is.
			if fresh, err := m.prepare(ctx); err == nil && !fresh.sendsAs(plan) && (urgent || !m.rolling.Load()) {
				stop(errors.New("the way to the pods has changed"))
			}
		}
	})
}

func (p *Plan) sendsAs(other *Plan) bool {
	own, theirs := p.sender, other.sender
	own.Load.Backends, theirs.Load.Backends = 0, 0
	return reflect.DeepEqual(own, theirs) && p.route.TargetPort == other.route.TargetPort &&
		p.Header.Workload.Service == other.Header.Workload.Service
}
