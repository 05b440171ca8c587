package load

import (
	"os"
	"runtime"
)

// turnstile lets a goroutine wait behind the work that this process already has.
//
// Go runs a goroutine that a timer wakes before all others, and looks at the network last. Left to
// that, a busy process would start ever more requests, each on a new connection, while answers lay
// unread until they timed out. A byte through a pipe takes its turn with those answers, so
// that overload shows as send lag, which is reported.
type turnstile struct {
	in     *os.File
	passed chan struct{}
}

func newTurnstile() *turnstile {
	out, in, err := os.Pipe()
	if err != nil {
		return &turnstile{} // with no descriptor to spare, no request will be sent either
	}
	t := &turnstile{in: in, passed: make(chan struct{}, 1)}
	go func() {
		defer close(t.passed)
		defer func() { _ = out.Close() }()
		for one := make([]byte, 1); ; t.passed <- struct{}{} {
			if _, err := out.Read(one); err != nil {
				return
			}
		}
	}()
	return t
}

func (t *turnstile) pass() {
	runtime.Gosched()
	// A nil file's methods return errors.
	if _, err := t.in.WriteString("."); err == nil {
		<-t.passed
	}
}

func (t *turnstile) close() { _ = t.in.Close() }
