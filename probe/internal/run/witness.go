package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
	"github.com/rollprobe/rollprobe/probe/internal/evidence"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/route"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// witnessWait is how long --witness auto gives its agent. By default, a run takes 7 s to reach its trigger anyway.
	witnessWait = 10 * time.Second
	// lanesBaseline is how long the lanes run before the trigger at least, to show that they work: five checks of the Service.
	lanesBaseline = 500 * time.Millisecond
)

var errWitnessLate = fmt.Errorf("its agent was not ready within %s", witnessWait)

// witness tells the control lanes how the load is going, and runs their agent if they have one of their own.
// Nothing that happens to that agent ends the run.
type witness struct {
	*Run
	stop    context.CancelFunc
	running sync.WaitGroup
	// open is set once the pods' counters have been read, and starting until the agent works or is given up.
	open, starting atomic.Bool
	// lanesBegan is when both first allowed the lanes to run.
	lanesBegan time.Time

	mu     sync.Mutex
	pods   []podcheck.Pod
	remote *agent.Sender
}

// startWitness returns at once. Call finish.
func (r *Run) startWitness(ctx context.Context) *witness {
	w := &witness{Run: r}
	ctx, w.stop = context.WithCancel(ctx)
	if r.plan.WitnessAgent != nil {
		w.starting.Store(true)
		w.running.Go(func() { w.runAgent(ctx) })
	}
	w.running.Go(func() {
		for ticks := time.Tick(pollEvery); ctx.Err() == nil; <-ticks {
			w.relay()
		}
	})
	return w
}

// finish returns when the last check is recorded and the agent is removed.
func (w *witness) finish() {
	w.stop()
	w.running.Wait()
}

func (w *witness) relay() {
	counts := w.recorder.Counts()
	status := podcheck.Status{Open: w.open.Load(), Sent: counts.OK + counts.Dropped, Dropped: counts.Dropped}
	w.source.Follow(status)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.remote != nil {
		w.remote.Follow(status)
	}
}

func (w *witness) setPods(pods []podcheck.Pod) {
	w.source.SetPods(pods)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pods = pods; w.remote != nil {
		w.remote.SetPods(pods)
	}
}

// step opens the lanes once no collector is reading the baseline, where their traffic would be taken for load.
// It says what the trigger must still wait for.
func (w *witness) step(stage evidence.Stage, collecting bool) (waiting string) {
	if stage == evidence.Rollout || stage == evidence.Baseline && !collecting {
		w.open.Store(true)
	}
	w.mu.Lock()
	hasLanes := w.remote != nil || w.plan.Sender.Lanes.Any()
	w.mu.Unlock()
	switch {
	case stage != evidence.Baseline || !w.open.Load():
		return ""
	case w.starting.Load():
		return "starting the witness"
	case w.lanesBegan.IsZero():
		w.lanesBegan = time.Now()
	}
	if hasLanes && time.Since(w.lanesBegan) < lanesBaseline {
		return "trying the control lanes"
	}
	return ""
}

func (w *witness) runAgent(ctx context.Context) {
	trying, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	spec, advice := *w.plan.WitnessAgent, ""
	if w.plan.Options.Witness != "on" {
		// The pod's own limit comes first, as its error says what the pod waits for.
		spec.StartTimeout, advice = min(spec.StartTimeout, witnessWait-time.Second), " --witness on waits longer for it."
		defer time.AfterFunc(witnessWait, func() {
			if w.starting.Swap(false) {
				giveUp(errWitnessLate)
			}
		}).Stop()
	}
	agents, err := agent.Launch(trying, w.plan.Client, spec, func(string) {})
	if err == nil {
		defer agents.Remove()
		err = w.attach(trying, agents)
	}
	late := errors.Is(context.Cause(trying), errWitnessLate)
	if late && (err == nil || errors.Is(err, context.Canceled)) {
		err = errWitnessLate
	}
	switch started := !w.starting.Swap(false) && !late; {
	case err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled):
	case started:
		w.note(fmt.Sprintf("The witness was lost (%s), so the causes of later drops are less sure.", redact.Text(err.Error())))
	default:
		if time.Since(w.epoch) < spec.StartTimeout {
			advice = ""
		}
		w.note(fmt.Sprintf("The run went on without the witness, so causes are less sure: %s.%s", redact.Text(err.Error()), advice))
	}
}

// attach runs the lanes in the agent until ctx ends.
func (w *witness) attach(ctx context.Context, agents *agent.Agents) error {
	if slices.ContainsFunc(agents.Sidecars(), route.IsMeshProxy) {
		return errors.New("a mesh's sidecar was injected into its pod, and would accept every connection itself: " +
			"turn injection off with --agent-label or --agent-annotation")
	}
	remote := agents.NewSender(*w.plan.Evidence.Witness, w.epoch, w)
	w.mu.Lock()
	w.remote = remote
	remote.SetPods(w.pods)
	w.mu.Unlock()
	return remote.Run(ctx)
}

// Fact takes the agent's facts. The first, about its clock, shows that it works.
func (w *witness) Fact(fact recording.Fact) {
	w.starting.Store(false)
	w.recorder.Fact(fact)
}

// Request is never called, as the agent sends no load.
func (w *witness) Request(recording.Request) {}
