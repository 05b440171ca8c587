// Package agent sends load from pods inside the cluster. The agent keeps what it has recorded
// until the prober confirms it, so a broken stream resumes with nothing lost or doubled.
package agent

import (
	"bufio"
	"bytes"
	"cmp"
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
	// socket is abstract, so the agent needs no writable folder.
	socket = "@rollprobe-agent"

	// An agent that has heard nothing for abandonAfter stops its load and exits.
	abandonAfter = 30 * time.Second
	pingEvery    = 250 * time.Millisecond
	// A stream that has been silent for silenceLimit is taken to be broken.
	silenceLimit = 4 * time.Second
	maxMessage   = 64 << 20
)

// order goes from the prober to an agent. Each can be sent again safely.
type order struct {
	// Have is how many batches the prober has. The agent may forget those, and sends the rest.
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
	// Ping is that of an order, which arrived at Now.
	Ping, Now time.Duration `json:",omitempty"`
	// Configured is set once it has a Config.
	Configured bool `json:",omitempty"`

	// Batch is a recording of its own, and Number its place in the series, from 1.
	Batch  []byte `json:",omitempty"`
	Number int    `json:",omitempty"`
	// Last marks the batch after which load has ended.
	Last  bool   `json:",omitempty"`
	Error string `json:",omitempty"`
}

// errGarbled means that the other side does not speak this protocol.
var errGarbled = errors.New("the agent's stream is not understood")

// receive calls handle for each message, until the stream or handle fails.
func receive[M any](stream io.Reader, handle func(M) error) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxMessage)
	// Unlike bufio's own, this drops a last line that a broken stream has cut short.
	searched := 0
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		end := searched + bytes.IndexByte(data[searched:], '\n')
		if end < searched {
			searched = len(data) // a long line must not be searched again after each read
			return 0, nil, nil
		}
		searched = 0
		return end + 1, data[:end], nil
	})
	for lines.Scan() {
		var message M
		if err := json.Unmarshal(lines.Bytes(), &message); err != nil {
			return fmt.Errorf("%w: %w", errGarbled, err)
		}
		if err := handle(message); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%w: a message is over %d MiB", errGarbled, maxMessage>>20)
	}
	return cmp.Or(lines.Err(), io.EOF)
}
