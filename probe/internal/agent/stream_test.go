package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/sender"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait, so more can run than there are cores
	m.Run()
}

// testTarget is an HTTP server with its log of arrivals, and the prober's record of the load on it.
type testTarget struct {
	epoch  time.Time
	config sender.Config

	mu         sync.Mutex
	arrivals   map[uint64][]time.Duration
	requests   []recording.Request
	clockError time.Duration
}

func newTestTarget(t *testing.T, epoch time.Time, limit time.Duration) *testTarget {
	b := &testTarget{epoch: epoch, arrivals: map[uint64][]time.Duration{}}
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seq, _ := strconv.ParseUint(r.Header.Get("X-Vegeta-Seq"), 10, 64)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.arrivals[seq] = append(b.arrivals[seq], time.Since(epoch))
	}))
	t.Cleanup(target.Close)
	b.config = sender.Config{Limit: limit, Load: load.Config{
		Targets: []vegeta.Target{{Method: http.MethodGet, URL: target.URL}},
		Rate:    50, Lanes: []recording.Lane{recording.NewLane}, Timeout: 20 * time.Second,
	}}
	return b
}

func (b *testTarget) Request(r recording.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = append(b.requests, r)
}

func (b *testTarget) Fact(fact recording.Fact) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if fact.Sender != nil {
		b.clockError = max(b.clockError, fact.Sender.ClockError)
	}
}

func (b *testTarget) recorded() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.requests)
}

func (b *testTarget) run(ctx context.Context, remotes ...*remote) error {
	return newSender(remotes, b.config, b.epoch, b).Run(ctx)
}

// check compares the record with the target's own log.
func (b *testTarget) check(t *testing.T) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	want, got := map[uint64]int{}, map[uint64]int{}
	for seq := range b.arrivals {
		want[seq] = 1
	}
	for _, r := range b.requests {
		if r.Unsent {
			continue
		}
		got[r.Seq]++
		if at := b.arrivals[r.Seq]; len(at) != 1 || at[0] < r.Start-b.clockError || at[0] > r.End+b.clockError {
			t.Errorf("request %d arrived at %v, want once from %s to %s, give or take %s", r.Seq, at, r.Start, r.End, b.clockError)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 || b.clockError == 0 {
		t.Errorf("got %d requests with a clock error of %s (-target +prober):\n%s", len(got), b.clockError, diff)
	}
}

// testAgent is an agent's server on a socket of its own.
type testAgent struct {
	socket string
	kill   context.CancelFunc
	done   chan struct{}
}

func startAgent(t *testing.T, epoch time.Time) *testAgent {
	dir, err := os.MkdirTemp("", "agent") // a test's own folder can be too long for a socket's name
	if err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithCancel(t.Context())
	a := &testAgent{filepath.Join(dir, "s"), kill, make(chan struct{})}
	listener, err := net.Listen("unix", a.socket)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(a.done)
		if err := newServer(epoch, abandonAfter).serve(ctx, listener); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		<-a.done
		_ = os.RemoveAll(dir)
	})
	return a
}

// relay breaks the stream after limit bytes from the agent.
func (a *testAgent) relay(ctx context.Context, in io.Reader, out io.Writer, limit int64) error {
	conn, err := net.Dial("unix", a.socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() { _, _ = io.Copy(conn, in) }()
	_, err = io.CopyN(out, conn, limit)
	return err
}

func (a *testAgent) attach(ctx context.Context, in io.Reader, out io.Writer) error {
	return a.relay(ctx, in, out, 1<<40)
}

func remoteOver(attach func(context.Context, io.Reader, io.Writer) error) *remote {
	return &remote{name: "one", giveUpAfter: abandonAfter, attach: attach, whyDead: func(context.Context) error { return nil }}
}

// whenLoaded calls then once the prober has some requests.
func (b *testTarget) whenLoaded(t *testing.T, then func()) {
	go func() {
		for b.recorded() < 5 && t.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		then()
	}()
}

func TestCutStreamsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	b, agent := newTestTarget(t, time.Now(), time.Second), startAgent(t, time.Now())
	var streams atomic.Int64
	err := b.run(t.Context(), remoteOver(func(ctx context.Context, in io.Reader, out io.Writer) error {
		return agent.relay(ctx, in, out, 700+301*streams.Add(1))
	}))
	if err != nil || streams.Load() < 3 || b.recorded() != 50 {
		t.Errorf("got %d requests over %d streams and %v, want 50 over several", b.recorded(), streams.Load(), err)
	}
	b.check(t)
}

func TestAgentsWithOtherClocksShareTheLoadAndDrain(t *testing.T) {
	t.Parallel()
	b := newTestTarget(t, time.Now().Add(-30*time.Second), 20*time.Second)
	behind, ahead := startAgent(t, time.Now()), startAgent(t, time.Now().Add(-time.Minute))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	b.whenLoaded(t, stop)
	if err := b.run(ctx, remoteOver(behind.attach), remoteOver(ahead.attach)); err != nil {
		t.Fatal(err)
	}
	b.check(t)
	sources := map[int]bool{}
	for _, r := range b.requests {
		sources[r.Source] = true
	}
	if len(sources) != 2 || len(b.requests) >= 1000 || b.clockError > 5*time.Second {
		t.Errorf("got %d requests from %v with a clock error of %s, want both agents in step and stopped early", len(b.requests), sources, b.clockError)
	}
}

func TestLostAgentIsAnError(t *testing.T) {
	t.Parallel()
	for want, adjust := range map[string]func(l *remote, spare *testAgent){
		"it was evicted": func(l *remote, _ *testAgent) {
			l.whyDead = func(context.Context) error { return errors.New("it was evicted") }
		},
		"could not be reached": func(l *remote, _ *testAgent) { l.giveUpAfter = 300 * time.Millisecond },
		"it was restarted": func(l *remote, spare *testAgent) {
			first := l.attach
			l.attach = func(ctx context.Context, in io.Reader, out io.Writer) error {
				var failed *net.OpError
				if err := first(ctx, in, out); !errors.As(err, &failed) || failed.Op != "dial" {
					return err
				}
				return spare.attach(ctx, in, out)
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			b, agent := newTestTarget(t, time.Now(), 10*time.Second), startAgent(t, time.Now())
			l := remoteOver(agent.attach)
			adjust(l, startAgent(t, time.Now()))
			b.whenLoaded(t, agent.kill)
			if err := b.run(t.Context(), l); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAbandonedAgentStopsItsLoad(t *testing.T) {
	t.Parallel()
	b := newTestTarget(t, time.Now(), time.Minute)
	s := newServer(b.epoch, 200*time.Millisecond)
	prober, conn := net.Pipe()
	go s.serveStream(conn)
	go func() { _, _ = io.Copy(io.Discard, prober) }()
	if err := json.NewEncoder(prober).Encode(control{Config: &b.config}); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := s.serve(ctx, listener); err != nil {
		t.Fatal(err)
	}
	for ended := false; !ended; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatal("the agent carried on with no prober")
		}
		s.mu.Lock()
		ended = len(s.batches) > 0 && s.batches[len(s.batches)-1].Last
		s.mu.Unlock()
	}
}

func TestStrangeAgentsAreRefused(t *testing.T) {
	t.Parallel()
	ours := fmt.Sprintf(`{"Protocol":%d,`, Protocol)
	for said, want := range map[string]string{
		`{"Protocol":1}`:                    "another version",
		`sh: rollprobe: not found`:          "not understood",
		ours + `"Number":2}`:                "batch 2 came after 0",
		ours + `"Number":1,"Batch":"eA=="}`: "not understood",
		ours + `"Error":"bad certificate"}`: "bad certificate",
	} {
		err := newTestTarget(t, time.Now(), time.Second).run(t.Context(), remoteOver(func(_ context.Context, _ io.Reader, out io.Writer) error {
			_, err := io.WriteString(out, said+"\n")
			return err
		}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", said, err, want)
		}
	}
}

func TestEndlessLineIsRefused(t *testing.T) {
	t.Parallel()
	line := bytes.NewReader(make([]byte, maxMessage+1))
	if err := receive(line, func(reply) error { return nil }); !errors.Is(err, errBadStream) {
		t.Errorf("got %v, want %v", err, errBadStream)
	}
}

func TestClockKeepsTheBestRoundTripUntilItAges(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	var c clock
	for _, step := range []struct{ sent, there, back, offset time.Duration }{
		{1000 * ms, 90 * ms, 1100 * ms, 960 * ms},
		{2000 * ms, 1001 * ms, 2002 * ms, 1000 * ms},
		{3000 * ms, 2010 * ms, 3012 * ms, 1000 * ms},
		{time.Hour, time.Hour - 990*ms, time.Hour + 12*ms, 996 * ms},
	} {
		if c.observe(step.sent, step.there, step.back); c.offset != step.offset {
			t.Errorf("after %+v: got the offset %s", step, c.offset)
		}
	}
}
