// Package inside reads what /proc shows from within a workload's pods. It needs a shell there, and no privilege.
package inside

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"time"
)

// counterScript prints, for each request on its input, the TCP segments that the pod has received, less the resets that
// it has sent, so that checks of a closed port do not count. It uses builtins only, so it starts no process. It ends
// with its input, or after 20 requests.
const counterScript = `left=20
while [ $left -gt 0 ] && read -r request && [ "$request" = read ]; do
	left=$((left - 1)) received=
	while read -r name _ _ _ _ _ _ _ _ _ in _ _ _ resets _; do
		[ "$name" = Tcp: ] && [ "$in" != InSegs ] && received=$((in - resets))
	done </proc/net/snmp
	echo "$received"
done`

// execFunc runs a command in one container.
type execFunc func(ctx context.Context, in io.Reader, out io.Writer, command ...string) error

// counter is a shell in one pod.
type counter struct {
	requests *io.PipeWriter
	answers  chan string
	// ended is closed when the shell has exited, and err says why.
	ended  chan struct{}
	err    error
	cancel context.CancelFunc
}

func startCounter(ctx context.Context, exec execFunc) *counter {
	in, requests := io.Pipe()
	answers, out := io.Pipe()
	c := &counter{requests: requests, answers: make(chan string, 1), ended: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		c.err = cmp.Or(exec(ctx, in, out, "sh", "-c", counterScript), errors.New("its shell ended"))
		_, _ = requests.Close(), out.Close()
		close(c.ended)
	}()
	go func() {
		defer func() { _ = answers.Close() }()
		for lines := bufio.NewScanner(answers); lines.Scan(); {
			select {
			case c.answers <- lines.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return c
}

// ask writes in the background, as a write to the pipe blocks until the exec stream is open.
func (c *counter) ask(request string) {
	go func() { _, _ = io.WriteString(c.requests, request+"\n") }()
}

func (c *counter) read(ctx context.Context) (uint64, error) {
	c.ask("read")
	select {
	case answer := <-c.answers:
		count, err := strconv.ParseUint(answer, 10, 64)
		if err != nil {
			return 0, errors.New("it has no TCP counters")
		}
		return count, nil
	case <-c.ended:
		return 0, c.err
	case <-ctx.Done():
		return 0, errors.New("its shell did not answer in time")
	}
}

// close ends the shell by a request, as older API servers cannot pass on the end of its input.
func (c *counter) close() {
	c.ask("end")
	select {
	case <-c.ended:
	case <-time.After(closeLimit):
	}
	c.cancel()
	_ = c.requests.Close()
}
