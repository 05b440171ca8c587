package report_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func wantAdvice(t *testing.T, text, want string, wrong ...string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("got %q, want %q in it", text, want)
	}
	for _, advice := range wrong {
		if strings.Contains(text, advice) {
			t.Errorf("got %q, which is wrong to say %q", text, advice)
		}
	}
}

func TestAdviceFitsTheProtocol(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"h2c": "GOAWAY", "grpc": "GracefulStop", "websocket": "close frame"} {
		r := catalogReport(t, "testdata/catalog/keepalive-cut-"+name+"-broken.rec")
		wantAdvice(t, r.Findings[0].Fix, want, "Connection: close")
		if r.Connections == nil || r.Connections.Cut == 0 || r.Connections.Closed > 0 || (r.Connections.MaxReconnect > 0) != (name == "websocket") {
			t.Errorf("%s: got connections %+v", name, r.Connections)
		}
	}
}

// speaking returns a rollout over a protocol. Its routes are never late, so only its fault function drops requests.
func speaking(protocol string) *fakeRollout {
	s := newFakeRollout()
	s.header.Load.Protocol, s.lag = protocol, 0
	s.header.Load.Targets = []recording.Target{{URL: protocol + "://shop" + recording.HealthCheck}}
	return s
}

// cutAtStop fails the kept connections' requests just as each pod stops.
func (s *fakeRollout) cutAtStop(failure, detail string) *fakeRollout {
	s.fault = func(r *recording.Request, _ string, _ float64) {
		for i := range fakePods {
			if r.Start == deletedAt(i)+s.stopAfter {
				r.Lane, r.Reused, r.ConnectionAge = recording.ReuseLane, true, r.Start
				r.Stage, r.Status, r.Error, r.Detail = recording.Waiting, 0, failure, detail
			}
		}
	}
	return s
}

func TestNoSleepIsAdvisedForKeptConnections(t *testing.T) {
	t.Parallel()
	proxied := speaking("wss").cutAtStop(recording.WSCut, "")
	proxied.header.Load.Route = recording.Proxied
	for _, test := range []struct {
		fakeRollout *fakeRollout
		cause, want string
	}{
		{speaking("ws").cutAtStop(recording.WSCut, ""), "keepalive-cut", "1001"},
		{proxied, "keepalive-cut", "1001"},
		{speaking("ws").cutAtStop(recording.WSClosed, ""), "keepalive-cut", "first answer"},
		{speaking("grpc").cutAtStop(recording.H2Reset, ""), "in-flight-cut", "GracefulStop"},
		{speaking("h2").withSleep(2*time.Second).cutAtStop(recording.EOF, recording.AfterGoAway), "keepalive-cut", "does send GOAWAY"},
	} {
		r := test.fakeRollout.analyze(t)
		wantCauses(t, r, test.cause)
		if wantAdvice(t, r.Findings[0].Fix, test.want, "preStop", "Connection: close"); r.Findings[0].Patch != nil {
			t.Errorf("%s: got patch %v, which would mend nothing", test.fakeRollout.header.Load.Protocol, r.Findings[0].Patch)
		}
	}
}

func TestNotServingWhileDrainingIsNoProofThatCallsFail(t *testing.T) {
	t.Parallel()
	s := speaking("grpc")
	s.stopAfter, s.lag = 2*time.Second, time.Second
	s.fault = func(r *recording.Request, pod string, _ float64) {
		if i := int(pod[len(pod)-1] - '0'); strings.HasPrefix(pod, "old") && r.Start > deletedAt(i)+50*ms {
			r.Error, r.Pod = recording.GRPCNotServing, pod
		}
	}
	r := s.analyze(t)
	wantCauses(t, r, "rejects-while-draining")
	wantAdvice(t, r.Findings[0].Fix, "--path", "Connection: close")
}

func TestAGRPCPodThatWarmsUpGetsAGRPCProbe(t *testing.T) {
	t.Parallel()
	for protocol, patched := range map[string]bool{"grpc": true, "grpcs": false} {
		s := speaking(protocol)
		s.fault = func(r *recording.Request, pod string, _ float64) {
			if i := int(pod[len(pod)-1] - '0'); strings.HasPrefix(pod, "new") && r.Start < deletedAt(i)+time.Second {
				r.Error, r.Pod = "grpc-unavailable", pod
			}
		}
		r := s.analyze(t)
		wantCauses(t, r, "not-ready")
		if wantAdvice(t, r.Findings[0].Fix, "health service"); strings.Contains(fmt.Sprint(r.Patch), "grpc") != patched {
			t.Errorf("%s: got patch %v, though the kubelet's probe has no TLS", protocol, r.Findings[0].Patch)
		}
	}
}

func TestADeadBaselineGetsItsProtocolsHint(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		protocol string
		request  recording.Request
		want     string
	}{
		{"grpc", recording.Request{Error: "grpc-unimplemented"}, "no gRPC health service"},
		{"grpc", recording.Request{Error: "grpc-unauthenticated"}, "--header"},
		{"grpc", recording.Request{Error: recording.NoReflection, Unsent: true}, "serialized protobuf"},
		{"ws", recording.Request{Error: "http-404", Status: 404}, "--protocol http"},
		{"ws", recording.Request{Error: recording.Timeout, Status: 101}, "--body"},
		{"ws", recording.Request{Error: recording.Timeout}, "network policies"},
		{"h2c", recording.Request{Error: recording.Malformed}, "TLS"},
	} {
		facts := []recording.Fact{{At: time.Second, End: &recording.End{Abort: recording.DeadBaseline}}}
		r := analyze(t, speaking(test.protocol).header, facts, []recording.Request{test.request})
		if wantAdvice(t, r.Summary, test.want); r.Verdict != report.Inconclusive {
			t.Errorf("%s: got verdict %s", test.request.Error, r.Verdict)
		}
	}
}

func TestTheReportShowsTheTimeToReconnect(t *testing.T) {
	t.Parallel()
	s := speaking("ws")
	for _, away := range []time.Duration{10 * ms, 30 * ms} {
		s.more = append(s.more, recording.Fact{At: deletedAt(0), Turnover: &recording.Turnover{Closed: 1, Reconnected: 1, Away: away, LongestAway: away}})
	}
	r := s.analyze(t)
	if want := (report.Connections{Closed: 2, Reconnected: 2, MeanReconnect: 20, MaxReconnect: 30}); r.Verdict != report.Pass || *r.Connections != want {
		t.Errorf("got %s with %+v, want a pass with %+v", r.Verdict, *r.Connections, want)
	}
	var text strings.Builder
	_ = r.WriteText(&text, false)
	wantAdvice(t, strings.Join(strings.Fields(text.String()), " "), "30 ms at worst")
}
