package inside

import (
	"context"
	"io"
	"net"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestOnlyPodsThatCannotHaveAnsweredAreMissed(t *testing.T) {
	for _, c := range []struct {
		name       string
		rest, load []float64
		answers    float64
		pods       int
		period     time.Duration
		missed     bool
	}{
		{"idle pods", []float64{0, 0}, []float64{0, 0}, 100, 3, 0, true},
		{"only probes", []float64{18, 18}, []float64{18, 24, 18, 12, 18}, 100, 3, time.Second, true},
		{"only probes, at a low rate", []float64{18, 18}, []float64{18, 18, 18, 18, 18}, 25, 3, time.Second, true},
		{"one segment a request", []float64{18, 18}, []float64{118, 118}, 100, 3, time.Second, false},
		{"a tenth of the load", []float64{0, 0}, []float64{10, 11}, 100, 3, 0, false},
		{"busy pods whose other traffic falls", []float64{9000, 9000}, []float64{400, 300}, 100, 3, 0, false},
		{"rare probes that all came at rest", []float64{80, 80}, []float64{10, 10, 10}, 10, 32, 10 * time.Second, false},
		{"too few answers", []float64{0, 0}, []float64{0, 0}, 5, 3, 0, false},
	} {
		s := Sum{length: time.Duration(len(c.load)) * time.Second}
		s.Counters = recording.Counters{Pods: c.pods, Read: c.pods, Rest: c.rest, Load: c.load, Answers: c.answers}
		for i := 0; i < c.pods && c.period > 0; i++ {
			s.addProbe(&recording.Probe{Kind: "http", Period: c.period})
		}
		if s.Missed() != c.missed {
			t.Errorf("%s: missed = %t", c.name, !c.missed)
		}
		if s.Pods++; s.Missed() {
			t.Errorf("%s: missed, although one pod was not read", c.name)
		}
	}
}

func TestTheScriptCountsSegmentsAndEnds(t *testing.T) {
	c := startShell(t.Context(), localShell("sh"), counterScript)
	before, err := readSegments(t.Context(), c)
	if runtime.GOOS != "linux" {
		if c.close(); err == nil {
			t.Error("it read counters where there are none")
		}
		return
	}
	listener, notListening := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || notListening != nil {
		t.Fatal(err, notListening)
	}
	defer listener.Close()
	const connections = 20
	for range connections {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	if after, err := readSegments(t.Context(), c); err != nil || after < before+connections {
		t.Errorf("the count went from %d to %d (%v) over %d connections", before, after, err, connections)
	}
	c.close()
	if _, err := readSegments(t.Context(), c); err == nil {
		t.Error("the shell goes on after its end")
	}
}

// localShell runs the command on this machine, with program in place of sh.
func localShell(program ...string) execFunc {
	return func(ctx context.Context, in io.Reader, out io.Writer, command ...string) error {
		shell := exec.CommandContext(ctx, program[0], slices.Concat(program[1:], command[1:])...)
		input, err := shell.StdinPipe()
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(input, in)
			_ = input.Close()
		}()
		shell.Stdout = out
		return shell.Run()
	}
}
