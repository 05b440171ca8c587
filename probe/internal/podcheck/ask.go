package podcheck

import (
	"context"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// SharePercent is the share of the load's requests that whole requests to pods stay under.
	SharePercent = 10
	// maxSaved limits the burst after a long quiet time.
	maxSaved = 300
	// While the load drops, requests are paced so that what is saved would last for spendOver. So a burst of drops never
	// takes all of it, and in a long one the pace falls to that at which it is earned.
	spendOver = 3 * time.Second
	// reserve is kept for drops. Only the trials may use it while there are none.
	reserve = 10
	// trials is how many requests may go to pods that are not known to answer them well.
	trials = 3

	// One request is sent each askTick at most. A pod gets one each askInterval at most, and has up to maxAsking unanswered.
	askTick     = 20 * time.Millisecond
	askInterval = 100 * time.Millisecond
	maxAsking   = 3
	// A pod that is stopping, failing, or became ready within newFor, is asked suspectWeight times as often as another.
	suspectWeight = 4
	newFor        = 10 * time.Second
)

// budget is a token bucket that the load's own requests fill, so the share holds even if the load falls behind its rate.
type budget struct{ spent int }

// left is how many requests may be sent now, when the load has sent so many.
func (b *budget) left(sent int) int {
	earned := (sent*SharePercent - 1) / 100
	b.spent = max(b.spent, earned-maxSaved)
	return earned - b.spent
}

// asker is the lane of whole requests.
type asker struct {
	*Lanes
	budget budget
	last   time.Time

	mu     sync.Mutex
	states map[string]*askState
	// begun is set once a serving pod has been seen.
	begun bool
	// tried counts the requests that test the lane, on the pods of the baseline. good and bad count their answers.
	tried, good, bad int
}

type askState struct {
	// baseline is set for a pod that was serving when the lane began.
	baseline, failing bool
	readyAt, askedAt  time.Time
	asking            int
}

func (a *asker) run(ctx context.Context) {
	for {
		wait := askInterval / 2
		if a.step(time.Now()) || a.dropping() {
			wait = askTick
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// works reports whether the pods answer this request. Behind a proxy they may expect another protocol or path.
func (a *asker) works() bool { return a.Proven || a.good > a.bad }

// step sends a request if one is due, and reports whether it did.
func (a *asker) step(now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	pods, left, dropping := a.track(now), a.budget.left(int(a.sent.Load())), a.dropping()
	if left < 1 || dropping && now.Sub(a.last) < spendOver/time.Duration(left) {
		return false
	}
	var chosen Pod
	var highest float64
	for _, pod := range pods {
		state := a.states[pod.UID]
		if urgency := state.urgency(pod, now); urgency > highest && a.wanted(pod, state, dropping, left) && !a.Closed(pod.UID) {
			chosen, highest = pod, urgency
		}
	}
	if highest > 0 {
		a.ask(chosen, now, dropping)
	}
	return highest > 0
}

// track brings the states up to date, and returns the pods.
func (a *asker) track(now time.Time) []Pod {
	pods, begun := a.listed(), a.begun
	if a.states == nil || len(a.states) > 2*len(pods) {
		known := a.states
		a.states = map[string]*askState{}
		for _, pod := range pods {
			a.states[pod.UID] = known[pod.UID]
		}
	}
	for _, pod := range pods {
		if a.states[pod.UID] == nil {
			a.states[pod.UID] = &askState{}
		}
		if state := a.states[pod.UID]; pod.serving() && state.readyAt.IsZero() {
			state.readyAt, state.baseline, a.begun = now, !begun, true
		}
	}
	return pods
}

func (a *asker) wanted(pod Pod, state *askState, dropping bool, left int) bool {
	switch {
	case len(pod.Ports) == 0:
		return false
	case !a.works():
		return a.tried < trials && state.baseline && pod.serving() && state.asking == 0
	case dropping:
		return true
	}
	// With no drops, each pod is asked once when it is ready. A pod that hangs shows in the load only after the time-out.
	return pod.serving() && state.askedAt.Before(state.readyAt) && (left > reserve || state.baseline && a.tried < trials)
}

// urgency grows with the time since the pod was asked. It is 0 for one that may not be asked now.
func (s *askState) urgency(pod Pod, now time.Time) float64 {
	waited := min(now.Sub(s.askedAt), time.Hour)
	switch {
	case waited < askInterval || s.asking >= maxAsking:
		return 0
	case pod.Stopping, pod.Ready && (s.failing || !s.baseline && now.Sub(s.readyAt) < newFor):
		return suspectWeight * waited.Seconds()
	}
	return waited.Seconds()
}

func (a *asker) ask(pod Pod, now time.Time, dropping bool) {
	state := a.states[pod.UID]
	trial := !a.works() || state.baseline && !dropping
	if trial {
		a.tried++
	}
	a.budget.spent++
	state.asking++
	a.last, state.askedAt = now, now
	send := func() (string, bool) { return a.Ask(pod.address(pod.Ports[0]), connectTimeout) }
	a.start(recording.Check{Pod: pod.UID, Port: pod.Ports[0], Asked: true}, send, func(failure string, valid bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		state.asking--
		switch state.failing = valid && failure != ""; {
		case trial && state.failing:
			a.bad++
		case trial && valid:
			a.good++
		}
	})
}
