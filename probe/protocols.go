package probe

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/recording"
)

func isGRPC(scheme string) bool { return scheme == "grpc" || scheme == "grpcs" }

func isWebSocket(scheme string) bool { return scheme == "ws" || scheme == "wss" }

// protocolOver applies --protocol to a destination's own scheme, which may be empty.
// A URL's or an Ingress's scheme is sure to tell whether there is TLS. A port's is a guess.
func (o Options) protocolOver(scheme string, sure bool) string {
	plain, secure := o.Protocol, o.Protocol
	switch {
	case o.Protocol == "http2":
		plain, secure = "h2c", "h2"
	case o.Protocol == "websocket", o.Protocol == "ws" && sure:
		plain, secure = "ws", "wss"
	case o.Protocol == "grpc" && sure:
		secure = "grpcs"
	}
	if load.UsesTLS(scheme) {
		return cmp.Or(secure, scheme)
	}
	return cmp.Or(plain, scheme)
}

// fitsURL lets an http or https URL stand for any protocol that agrees with it on TLS.
func fitsURL(protocol, scheme string) bool {
	return protocol == scheme || (scheme == "http" || scheme == "https") && load.UsesTLS(protocol) == load.UsesTLS(scheme)
}

// methodFor gives the one method that a protocol has, unless --method says otherwise.
func (o Options) methodFor(protocol, usual string) string {
	switch {
	case o.Method == "" && isGRPC(protocol):
		return http.MethodPost
	case o.Method == "" && isWebSocket(protocol):
		return http.MethodGet
	}
	return usual
}

// grpcCode reads a status code's number, or its name in lower case.
func grpcCode(word string) (int, bool) {
	if code, err := strconv.Atoi(word); err == nil {
		return code, code >= 0 && code < len(load.GRPCCodes)
	}
	code := slices.Index(load.GRPCCodes, strings.TrimPrefix(strings.ReplaceAll(word, "_", "-"), "grpc-"))
	return code, code >= 0
}

// checkStatuses refuses an --expect-status that no target's answer could have.
func checkStatuses(config load.Config) error {
	calls := 0
	for _, target := range config.Targets {
		if scheme, _, _ := strings.Cut(target.URL, ":"); isGRPC(scheme) {
			calls++
		}
	}
	switch {
	case len(config.ExpectCodes) > 0 && calls == 0:
		return errors.New("--expect-status holds a gRPC code, and the load is not gRPC: write a list such as 200,301-302,4xx")
	case len(config.ExpectStatus) > 0 && calls == len(config.Targets):
		return errors.New("--expect-status holds an HTTP status, and the load is gRPC: write a list such as ok,not-found")
	}
	return nil
}

// changesNothing reports whether a request is safe to send straight to pods, beside the load.
func changesNothing(target vegeta.Target) bool {
	address, err := url.Parse(target.URL)
	switch {
	case err != nil:
		return false
	case isGRPC(address.Scheme):
		return address.Path == recording.HealthCheck || strings.Trim(address.Path, "/") == ""
	case isWebSocket(address.Scheme):
		return len(target.Body) == 0
	}
	return target.Method == http.MethodGet || target.Method == http.MethodHead
}
