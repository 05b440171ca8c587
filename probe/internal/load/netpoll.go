package load

import (
	"os"
	"runtime"
)

// netpollBarrier makes a goroutine wait until the network reads that are ready have been handled.
//
// Go runs goroutines woken by timers first, and polls the network last. So an overloaded process would
// keep starting requests while responses lay unread and timed out. A byte sent through a pipe is polled
// along with those responses. Waiting for it turns overload into send lag, which is reported.
type netpollBarrier struct {
	in   *os.File
	done chan struct{}
}

func newNetpollBarrier() *netpollBarrier {
	out, in, err := os.Pipe()
	if err != nil {
		return &netpollBarrier{} // with no descriptor to spare, no request will be sent either
	}
	b := &netpollBarrier{in: in, done: make(chan struct{}, 1)}
	go func() {
		defer close(b.done)
		defer func() { _ = out.Close() }()
		for one := make([]byte, 1); ; b.done <- struct{}{} {
			if _, err := out.Read(one); err != nil {
				return
			}
		}
	}()
	return b
}

func (b *netpollBarrier) wait() {
	runtime.Gosched()
	// A nil file's methods return errors.
	if _, err := b.in.WriteString("."); err == nil {
		<-b.done
	}
}

func (b *netpollBarrier) close() { _ = b.in.Close() }
