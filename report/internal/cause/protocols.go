package cause

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// protocolCuts are the protocols' own words for a connection or a stream that ended under a request.
var protocolCuts = []string{
	recording.H2Reset, recording.H2GoAway, recording.WSCut, recording.WSError, recording.WSClosed, "grpc-cancelled",
}

// httpEquivalents are the errors that say what an HTTP status does.
var httpEquivalents = map[string]int{
	"grpc-unavailable": http.StatusServiceUnavailable, "grpc-resource-exhausted": http.StatusTooManyRequests,
	"grpc-deadline-exceeded": http.StatusGatewayTimeout, "grpc-internal": http.StatusInternalServerError,
	"grpc-unknown": http.StatusInternalServerError, recording.H2Refused: http.StatusServiceUnavailable,
}

func statusOf(r *timeline.Drop) int {
	if status, has := httpEquivalents[r.Error]; has {
		return status
	}
	return r.Status
}

func (in *inquiry) speaks(protocols ...string) bool {
	return slices.Contains(protocols, in.Load.Protocol)
}

func (in *inquiry) speaksGRPC() bool { return in.speaks("grpc", "grpcs") }

func (in *inquiry) speaksHTTP2() bool { return in.speaks("h2", "h2c") }

func (in *inquiry) speaksWebSocket() bool { return in.speaks("ws", "wss") }

// wasHeld reports whether d is the end of a WebSocket that was being held open.
func wasHeld(d *Drop) bool { return d.Reused && strings.HasPrefix(d.Error, "ws-") }

// properStop says, as a sentence, how a server of the load's protocol lets its clients go.
// It is empty for the protocols whose causes have words of their own.
func (in *inquiry) properStop(drops []*Drop) string {
	const opening = "On its stop signal it should "
	switch {
	case in.speaksWebSocket() && 2*count(drops, func(d *Drop) bool { return d.Error == recording.WSClosed }) > len(drops):
		return "It does send a close frame, but should first answer the messages that it has. " +
			"A message that crosses the close frame is lost even so, unless the client sends it again."
	case in.speaksWebSocket():
		return opening + "send each WebSocket a close frame with code 1001 (going away), wait for the replies, and only then " +
			"exit. An HTTP server's graceful shutdown seldom covers upgraded connections."
	case !in.speaksGRPC() && !in.speaksHTTP2():
		return ""
	case 2*count(drops, func(d *Drop) bool { return d.Detail == recording.AfterGoAway }) > len(drops):
		return "It does send GOAWAY, but exits with streams still open: it should wait for them, so raise or remove " +
			"the time limit on its graceful stop, and check that its main function waits for that stop."
	case in.speaksGRPC():
		return opening + "send GOAWAY, finish the calls that it has taken, and only then exit: GracefulStop and not Stop " +
			"in Go, shutdown and awaitTermination in Java, stop with a grace time in Python."
	case in.proxied():
		// What the proxy speaks to the pods is not known.
		return opening + "tell the proxy to leave, with GOAWAY over HTTP/2 or \"Connection: close\" over HTTP/1.1, " +
			"finish its requests, and only then exit."
	}
	return opening + "send GOAWAY, finish the streams that it has taken, and only then exit, as Server.Shutdown does in Go " +
		"and SIGQUIT in nginx."
}

// describeHeld is the evidence for WebSockets that ended with their pods.
func describeHeld(f *Finding) string {
	how := "were cut with no close frame"
	if count(f.Drops, func(d *Drop) bool { return d.Error == recording.WSCut }) < len(f.Drops) {
		how = "ended in " + errorsOf(f.Drops)
	}
	return fmt.Sprintf("Held WebSockets %s, up to %s after deletion, as %s stopped%s.",
		how, words.Duration(latest(f.Drops, sinceDeletion)), words.Count(len(f.Pods), "pod"), exitCodes(f.Pods))
}

// whileDraining says how a server should treat the requests that still come after its stop signal.
func (in *inquiry) whileDraining() string {
	switch {
	case in.speaksGRPC(), in.speaksHTTP2() && !in.proxied():
		return "it should send GOAWAY on its stop signal, and answer normally whatever it still takes."
	case in.speaksWebSocket():
		return "it should answer normally after its stop signal, until it closes each WebSocket with code 1001."
	}
	return "it should answer normally after its stop signal, with \"Connection: close\", until it exits."
}

// healthCaveat keeps a health check's deliberate answer from passing for proof that calls fail.
func healthCaveat(drops []*Drop) string {
	if count(drops, func(d *Drop) bool { return d.Error == recording.GRPCNotServing }) == 0 {
		return ""
	}
	return "Many servers answer NOT_SERVING on purpose while they drain, and still serve calls: first run again with " +
		"--path /package.Service/Method to see whether real calls fail. "
}

// grpcProbe is nil unless the load showed that the pods answer the health check as the kubelet sends it.
func (in *inquiry) grpcProbe(port int) object {
	if in.proxied() || !in.speaks("grpc") || len(in.Load.Targets) == 0 {
		return nil
	}
	if address, err := url.Parse(in.Load.Targets[0].URL); err != nil || address.Path != recording.HealthCheck || in.Load.Targets[0].HasBody {
		return nil
	}
	return object{"grpc": object{"port": port}, "periodSeconds": 1}
}
