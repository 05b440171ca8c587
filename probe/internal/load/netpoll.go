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
type netpollBarrier struct {
	in   *os.File
	done chan struct{}
}

func newNetpollBarrier() *netpollBarrier {
	out, in, err := os.Pipe()
	if err != nil {
		return &netpollBarrier{} // with no descriptor to spare, no request will be sent either
	}
	t := &netpollBarrier{in: in, done: make(chan struct{}, 1)}
	go func() {
		defer close(t.done)
		defer func() { _ = out.Close() }()
		for one := make([]byte, 1); ; t.done <- struct{}{} {
			if _, err := out.Read(one); err != nil {
				return
			}
		}
	}()
	return t
}

func (t *netpollBarrier) wait() {
	runtime.Gosched()
	// A nil file's methods return errors.
	if _, err := t.in.WriteString("."); err == nil {
		<-t.done
	}
}

func (t *netpollBarrier) close() { _ = t.in.Close() }
