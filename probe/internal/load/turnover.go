package load

import (
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// turnover sums up what becomes of kept connections, in one fact a second at most.
type turnover struct {
	client *Client

	mu      sync.Mutex
	pending *recording.Fact
}

func (t *turnover) add(more recording.Turnover) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending = &recording.Fact{At: time.Since(t.client.Epoch), Turnover: &recording.Turnover{}}
		time.AfterFunc(time.Second, t.flush)
	}
	t.pending.Turnover.Add(more)
}

func (t *turnover) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending != nil && t.client.Facts != nil {
		t.client.Facts(*t.pending)
	}
	t.pending = nil
}
