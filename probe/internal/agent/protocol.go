// Package agent sends load from pods inside the cluster. The agent keeps what it has recorded
// until the prober confirms it, so a broken stream resumes with nothing lost or doubled.
package agent

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
)

const (
	// Protocol changes whenever the messages do.
	Protocol = 2
	// socket is an abstract Unix socket, so the agent needs no writable folder.
	socket = "@rollprobe-agent"

	// An agent that has heard nothing for abandonAfter stops its load and exits.
	abandonAfter = 30 * time.Second
	pingEvery    = 250 * time.Millisecond
	// A stream that has been silent for silenceLimit is taken to be broken.
	silenceLimit = 4 * time.Second
	maxMessage   = 64 << 20
)

// control is a message from the prober to an agent. Each can safely be sent again.
type control struct {
	// Have is how many batches the prober has received. The agent may discard those.
	Have int
	// Ping is the prober's time, which the agent sends back with its own.
	Ping time.Duration

	Config *sender.Config `json:",omitempty"`
	// StartAt is on the agent's clock.
	StartAt time.Duration   `json:",omitempty"`
	Pods    *[]podcheck.Pod `json:",omitempty"`
	Stop    bool            `json:",omitempty"`
}

// reply goes from an agent to the prober.
type reply struct {
	Protocol int
	// Ping is copied from a control message, which arrived at Now on the agent's clock.
	Ping, Now time.Duration `json:",omitempty"`
	// Configured is set once it has a Config.
	Configured bool `json:",omitempty"`

	// Batch is a small recording, and Number counts the batches from 1.
	Batch  []byte `json:",omitempty"`
	Number int    `json:",omitempty"`
	// Last marks the batch after which load has ended.
	Last  bool   `json:",omitempty"`
	Error string `json:",omitempty"`
}

// errBadStream means that the other side does not speak this protocol.
var errBadStream = errors.New("the agent's stream is not understood")

// receive calls handle for each message, until the stream or handle fails.
func receive[M any](stream io.Reader, handle func(M) error) error {
	limited := &io.LimitedReader{R: stream}
	for lines := bufio.NewReaderSize(limited, 64<<10); ; {
		limited.N = maxMessage
		line, err := lines.ReadBytes('\n')
		if err != nil && limited.N == 0 {
			return fmt.Errorf("%w: a message is over %d MiB", errBadStream, maxMessage>>20)
		}
		if err != nil {
			return err // this drops a last line that a broken stream has cut short
		}
		var message M
		if err := json.Unmarshal(line, &message); err != nil {
			return fmt.Errorf("%w: %w", errBadStream, err)
		}
		if err := handle(message); err != nil {
			return err
		}
	}
}
