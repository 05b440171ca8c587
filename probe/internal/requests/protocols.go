package requests

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rollprobe/rollprobe/probe/internal/load"
)

func isGRPC(scheme string) bool { return scheme == "grpc" || scheme == "grpcs" }

func isWebSocket(scheme string) bool { return scheme == "ws" || scheme == "wss" }

// protocolOver applies --protocol to a destination's own scheme, which may be empty.
// A URL's or an Ingress's scheme is sure to tell whether there is TLS. A port's is a guess.
func (s *Spec) protocolOver(scheme string, sure bool) string {
	plain, secure := s.options.Protocol, s.options.Protocol
	switch {
	case s.options.Protocol == "http2":
		plain, secure = "h2c", "h2"
	case s.options.Protocol == "websocket", s.options.Protocol == "ws" && sure:
		plain, secure = "ws", "wss"
	case s.options.Protocol == "grpc" && sure:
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
func (s *Spec) methodFor(protocol, usual string) string {
	switch {
	case s.options.Method == "" && isGRPC(protocol):
		return http.MethodPost
	case s.options.Method == "" && isWebSocket(protocol):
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
