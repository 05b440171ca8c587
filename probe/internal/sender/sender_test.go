package sender

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/podcheck"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// stopAtCheck ends the load at the first check of a pod.
type stopAtCheck struct{ stop context.CancelCauseFunc }

func (s stopAtCheck) Request(recording.Request) {}

func (s stopAtCheck) Fact(fact recording.Fact) {
	if fact.Check != nil {
		s.stop(nil)
	}
}

func checkersRun() bool {
	stacks := make([]byte, 1<<20)
	return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "podcheck.(*Checker).")
}

func TestPodsAreCheckedOnlyWhileLoadRuns(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := netip.MustParseAddrPort(listener.Addr().String())
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	s, err := New(Config{Check: true, Limit: 20 * time.Second, Load: load.Config{
		Targets: []vegeta.Target{{Method: http.MethodGet, URL: "http://" + address.String(), Header: http.Header{}}},
		Rate:    10, Lanes: []recording.Lane{recording.NewLane}, Timeout: 100 * time.Millisecond,
	}}, time.Now(), stopAtCheck{stop})
	if err != nil {
		t.Fatal(err)
	}
	s.SetPods([]podcheck.Pod{{UID: "a", IP: address.Addr(), Ports: []int{int(address.Port())}}})
	if checkersRun() {
		t.Fatal("a run that ends before its load would leave these checkers behind")
	}
	if err := s.Run(ctx); err != nil || ctx.Err() == nil {
		t.Errorf("got %v, want the pod that was set earlier to be checked", err)
	}
}
