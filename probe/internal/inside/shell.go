package inside

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	utilexec "k8s.io/client-go/util/exec"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

const (
	// closeLimit is how long a shell that does not exit can delay a run.
	closeLimit = 500 * time.Millisecond
	// endOfAnswer is a line that no script prints.
	endOfAnswer = "."
	// longestAnswer is in bytes, and leaves room for two full socket tables.
	longestAnswer = 4 << 20
)

// shellCommand takes its script from its input. As an argument, the script could match a hook's 'pgrep -f'.
// The last word only marks the process as rollprobe's.
var shellCommand = []string{"sh", "-s", "rollprobe"}

var (
	errNoShell  = errors.New("it has no shell")
	errNoAnswer = errors.New("its shell did not answer in time")
)

// execFunc runs a command in one container.
type execFunc func(ctx context.Context, in io.Reader, out io.Writer, command ...string) error

func execIn(client *cluster.Client, pod, container string) execFunc {
	return func(ctx context.Context, in io.Reader, out io.Writer, command ...string) error {
		return client.Exec(ctx, pod, container, in, out, command...)
	}
}

// shell is an sh in a container. It exits at the end of its input, and so also when rollprobe is killed.
type shell struct {
	input   *io.PipeWriter
	answers chan []string
	// ended is closed when the stream has ended, and err says why.
	ended  chan struct{}
	err    error
	cancel context.CancelFunc
}

// startShell returns at once. script defines the functions that ask can call. Call close.
func startShell(ctx context.Context, exec execFunc, script string) *shell {
	in, input := io.Pipe()
	output, out := io.Pipe()
	s := &shell{input: input, answers: make(chan []string, 1), ended: make(chan struct{})}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		err := exec(ctx, io.MultiReader(strings.NewReader(script+"\n"), in), out, shellCommand...)
		if err != nil && strings.Contains(err.Error(), "not found in $PATH") {
			err = errNoShell
		}
		s.err = cmp.Or(err, errors.New("its shell ended"))
		_, _ = input.Close(), out.Close()
		close(s.ended)
	}()
	go s.readAnswers(ctx, output)
	return s
}

func (s *shell) readAnswers(ctx context.Context, output io.ReadCloser) {
	defer func() { _ = output.Close() }()
	var answer []string
	for lines, size := bufio.NewScanner(output), 0; lines.Scan() && size < longestAnswer; {
		if line := lines.Text(); line != endOfAnswer {
			answer, size = append(answer, line), size+len(line)+1
			continue
		}
		select {
		case s.answers <- answer:
			answer, size = nil, 0
		case <-ctx.Done():
			return
		}
	}
}

// send writes in the background, as a write to the pipe blocks until the exec stream is open.
func (s *shell) send(line string) {
	go func() { _, _ = io.WriteString(s.input, line+"\n") }()
}

// ask runs a command, and returns the lines that it printed. After an error, only close may be called.
func (s *shell) ask(ctx context.Context, command string) ([]string, error) {
	s.send(command + "; echo " + endOfAnswer)
	select {
	case answer := <-s.answers:
		return answer, nil
	case <-s.ended:
		return nil, s.err
	case <-ctx.Done():
		return nil, errNoAnswer
	}
}

// close ends the shell by a command, as older API servers cannot pass on the end of its input.
func (s *shell) close() {
	s.send("exit 0")
	select {
	case <-s.ended:
	case <-time.After(closeLimit):
	}
	s.cancel()
	_ = s.input.Close()
}

// killed reports whether the runtime said that the shell got SIGKILL, as all of a container's processes do when its
// first one exits. A stream that is lost or closed carries no exit code.
func killed(err error) bool {
	var exit utilexec.ExitError
	return errors.As(err, &exit) && exit.ExitStatus() == 128+9
}
