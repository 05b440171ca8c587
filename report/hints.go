package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/stats"
	"github.com/rollprobe/rollprobe/report/internal/timeline"
)

// baselineHint says what to check when most of the baseline failed, going by the commonest error.
func baselineHint(run *timeline.Run) string {
	commonest, protocol := append(stats.ByCount(run.Total.Errors), "")[0], run.Load.Protocol
	gRPC, webSocket := path.Protocol(protocol).IsGRPC(), path.Protocol(protocol).IsWebSocket()
	health := len(run.Load.Targets) > 0 && strings.HasSuffix(run.Load.Targets[0].URL, recording.HealthCheck)
	unanswered := commonest == recording.Timeout || commonest == recording.Unreachable
	wrongProtocol := slices.Contains([]string{recording.EOF, recording.Reset, recording.Malformed}, commonest)
	hadStatus := slices.ContainsFunc(run.Drops, func(d timeline.Drop) bool { return d.Error == commonest && d.Status != 0 })
	// Bytes of another protocol look like the start of an answer.
	wrongProtocol = wrongProtocol || commonest == recording.Truncated && !hadStatus
	switch {
	case commonest == "grpc-unimplemented" && health:
		return "The server has no gRPC health service: name a unary method that is safe to repeat, with " +
			"--path /package.Service/Method and --body, or count this answer as good with --expect-status unimplemented."
	case commonest == recording.GRPCNotServing:
		return `The health check did not answer SERVING: ask about one service with --body '{"service": "NAME"}', or name a method with --path.`
	case strings.HasPrefix(commonest, "grpc-"):
		return "The answer was " + commonest + ": check --path, --body and --header, or allow it with --expect-status " +
			strings.TrimPrefix(commonest, "grpc-") + "."
	case gRPC && strings.HasPrefix(commonest, "http-"):
		return "The answer was " + commonest + ", and not gRPC: check --protocol and --host, and that any proxy on the way passes gRPC on."
	case webSocket && strings.HasPrefix(commonest, "http-"):
		return "The answer was " + commonest + ", and no WebSocket: check --path and --header, or pass --protocol http."
	case webSocket && commonest == recording.Timeout && hadStatus:
		return "The WebSocket opened, and nothing answered: pass --body with a message that the server answers."
	case strings.HasPrefix(commonest, "ws-"):
		return "The server ended the WebSocket (" + commonest + "): check --header for credentials or a subprotocol, and --body."
	case strings.HasPrefix(commonest, "h2-"):
		return "The server ended the streams (" + commonest + "): check --header, --host and --path."
	case commonest == recording.TLS && (protocol == "h2" || protocol == "grpcs"):
		return "TLS failed: check --cacert, --cert and --host, and that the port offers HTTP/2 over TLS. Without TLS, --protocol is h2c or grpc."
	case wrongProtocol && path.Protocol(protocol).HasCloseFrame():
		return "The server did not answer in " + protocol + ": check --protocol, and whether the port has TLS (h2, grpcs, wss) or not (h2c, grpc, ws)."
	case wrongProtocol:
		return "The server did not answer in " + protocol + ": check --protocol, which may be grpc or h2c, and for php-fpm pass --script."
	case unanswered && run.Load.From == "local" && run.Load.Via != "":
		return "Nothing answered: if the Service does not route from here, use --from cluster."
	case unanswered:
		return "Nothing answered in time: check the address, network policies and --response-timeout."
	}
	return cmp.Or(map[string]string{
		recording.Refused:   "Connections were refused: check the port, and that the Service has ready pods.",
		recording.TLS:       "TLS failed: check --cacert, --cert and --host, and that the port speaks TLS.",
		recording.DNS:       "The host name did not resolve: check it.",
		recording.Assertion: "The answers lack the text of --expect-body: check it.",
	}[commonest], "The answer was "+commonest+": check --path, --host and --header, or allow it with --expect-status.")
}

// messageProblem says why a gRPC message could not be sent, or returns "".
func messageProblem(run *timeline.Run) string {
	switch {
	case run.Unsent[recording.NoReflection] > 0:
		return "The server's reflection service does not describe the method, so the JSON message could not be encoded: " +
			"check --path, or pass --body @FILE with serialized protobuf, as 'protoc --encode' writes it."
	case run.Unsent[recording.BadMessage] > 0:
		return "The JSON message does not fit the method's request type: check the names and types of the fields in --body."
	}
	return ""
}
