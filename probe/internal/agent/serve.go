// Package agent sends load from pods inside the cluster. The agent keeps what it has recorded
// until the prober confirms it, so a broken stream resumes with nothing lost or doubled.
package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	batchEvery = 100 * time.Millisecond
	// firstMessageTimeout is how long an agent waits to hear from the prober, while other agents start.
	firstMessageTimeout = 3 * time.Minute
)

// Serve is the agent pod's main process. It returns when ctx ends or the prober falls silent.
func Serve(ctx context.Context) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	return newServer(time.Now(), abandonAfter).serve(ctx, listener)
}

// Attach joins a stream from the prober to the agent in this pod.
func Attach(in io.Reader, out io.Writer) error {
	agent, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	done := make(chan error, 2)
	relay := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		done <- err
	}
	go relay(agent, in)
	go relay(out, agent)
	return errors.Join(<-done, agent.Close())
}

type server struct {
	epoch       time.Time
	giveUpAfter time.Duration
	silence     *time.Timer

	mu     sync.Mutex
	sender *sender.Sender
	stop   context.CancelFunc
	// batches are not yet confirmed by the prober. discarded counts the earlier ones, which are.
	batches     []reply
	discarded   int
	closeStream func()

	// recordMu guards the batch being written. It is not mu, because the sender may record while mu is held.
	recordMu sync.Mutex
	buffer   *bytes.Buffer
	writer   *recording.Writer
}

func newServer(epoch time.Time, giveUpAfter time.Duration) *server {
	s := &server{epoch: epoch, giveUpAfter: giveUpAfter, silence: time.NewTimer(firstMessageTimeout), stop: func() {}, closeStream: func() {}}
	s.takeBatch()
	return s
}

func (s *server) serve(ctx context.Context, listener net.Listener) error {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serveStream(conn)
		}
	}()
	select {
	case <-ctx.Done():
	case <-s.silence.C:
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.closeStream()
	return listener.Close()
}

// serveStream answers each control message with the time, and then with the batches not yet sent on this stream.
func (s *server) serveStream(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	s.mu.Lock()
	s.closeStream() // the prober has abandoned the previous stream
	s.closeStream = func() { _ = conn.Close() }
	s.mu.Unlock()

	out, sent := json.NewEncoder(conn), 0
	// The error does not matter, as the prober opens another stream.
	_ = receive(conn, func(c control) error {
		answer := reply{Protocol: Protocol, Ping: c.Ping, Now: time.Since(s.epoch)}
		s.silence.Reset(s.giveUpAfter)
		for _, message := range s.handleControl(c, answer, &sent) {
			if err := out.Encode(message); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *server) handleControl(c control, answer reply, sent *int) []reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Config != nil && s.sender == nil {
		if err := s.start(*c.Config, c.StartAt); err != nil {
			answer.Error = err.Error()
		}
	}
	if answer.Configured = s.sender != nil; answer.Configured && c.Pods != nil {
		s.sender.SetPods(*c.Pods)
	}
	if answer.Configured {
		s.sender.Follow(c.Status)
	}
	if c.Stop {
		s.stop()
	}
	confirmed := min(max(c.Have, s.discarded)-s.discarded, len(s.batches))
	s.batches, s.discarded = s.batches[confirmed:], s.discarded+confirmed
	unsent := s.batches[max(0, *sent-s.discarded):]
	*sent = s.discarded + len(s.batches)
	return append([]reply{answer}, unsent...)
}

func (s *server) start(config sender.Config, at time.Duration) (err error) {
	if s.sender, err = sender.New(config, s.epoch, s); err != nil {
		return err
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	ended := make(chan error)
	time.AfterFunc(at-time.Since(s.epoch), func() { ended <- s.sender.Run(ctx) })
	go func() {
		for batch := (reply{}); !batch.Last; {
			select {
			case <-ended:
				batch.Last = true
			case <-time.After(batchEvery):
			}
			s.mu.Lock()
			batch.Protocol, batch.Number, batch.Batch = Protocol, s.discarded+len(s.batches)+1, s.takeBatch()
			s.batches = append(s.batches, batch)
			s.mu.Unlock()
		}
	}()
	return nil
}

// takeBatch returns what has been recorded, and starts the next batch.
func (s *server) takeBatch() (batch []byte) {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	if s.writer != nil {
		_ = s.writer.Flush() // a buffer takes every write
		batch = s.buffer.Bytes()
	}
	s.buffer = &bytes.Buffer{}
	s.writer = recording.NewWriter(s.buffer, recording.Header{})
	return batch
}

func (s *server) Fact(fact recording.Fact) {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	s.writer.Fact(fact)
}

func (s *server) Request(request recording.Request) {
	s.recordMu.Lock()
	defer s.recordMu.Unlock()
	s.writer.Request(request)
}

const (
	// Protocol changes whenever the messages do.
	Protocol = 4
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
	Status  podcheck.Status `json:",omitzero"`
	Stop    bool            `json:",omitempty"`
}

type reply struct {
	Protocol int
	// Ping is copied from a control message, which arrived at Now on the agent's clock.
	Ping, Now  time.Duration `json:",omitempty"`
	Configured bool          `json:",omitempty"`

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
