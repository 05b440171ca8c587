package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// grpcPrefix is the size of the flag and the length before each message.
	grpcPrefix = 5

	grpcOK, grpcUnknown, grpcNotFound, grpcUnimplemented = 0, 2, 5, 12
)

var grpcCodes = []string{
	"ok", "cancelled", "unknown", "invalid-argument", "deadline-exceeded", "not-found", "already-exists",
	"permission-denied", "resource-exhausted", "failed-precondition", "aborted", "out-of-range", "unimplemented",
	"internal", "unavailable", "data-loss", "unauthenticated",
}

var grpcMethod = regexp.MustCompile(`^/[\w.]+/\w+$`)

var grpcProtocol = Protocol{
	Schemes: []string{"grpc", "grpcs"}, tlsScheme: "grpcs", upgrades: true, Variants: []string{"web"}, NoteIfInferred: true,
	Method: http.MethodPost, Path: recording.HealthCheck, Codes: grpcCodes, CheckCodes: checkGRPCCodes,
	isSafe: isHealthCheck, newTransport: newGRPCTransport,
}

func isHealthCheck(address *url.URL, _ vegeta.Target) bool {
	return address.Path == recording.HealthCheck || strings.Trim(address.Path, "/") == ""
}

// checkGRPCCodes refuses an --expect-status that no target's response could have.
func checkGRPCCodes(c *Config) error {
	isGRPC := func(t vegeta.Target) bool {
		return strings.HasPrefix(t.URL, "grpc:") || strings.HasPrefix(t.URL, "grpcs:")
	}
	switch {
	case len(c.ExpectCodes) > 0 && !slices.ContainsFunc(c.Targets, isGRPC):
		return errors.New("--expect-status holds a gRPC code, and the load is not gRPC: write a list such as 200,301-302,4xx")
	case len(c.ExpectStatus) > 0 && !slices.ContainsFunc(c.Targets, func(t vegeta.Target) bool { return !isGRPC(t) }):
		return errors.New("--expect-status holds an HTTP status, and the load is gRPC: write a list such as ok,not-found")
	}
	return nil
}

type grpcCall struct {
	client  *Client
	head    h2Head
	health  bool
	message *grpcMessage
}

func newGRPCTransport(c *Client, o *origin, target vegeta.Target) (transport, error) {
	request, err := newHTTPRequest(target)
	if err != nil {
		return nil, err
	}
	health := isHealthCheck(request.URL, target)
	if health {
		request.URL.Path = recording.HealthCheck
	}
	switch {
	case !grpcMethod.MatchString(request.URL.RequestURI()):
		return nil, errors.New("a gRPC path names a method: write /package.Service/Method, or / for the health check; " +
			"for plain HTTP pass --protocol http")
	case request.Method != http.MethodPost:
		return nil, fmt.Errorf("gRPC cannot send %s: use POST, and name the gRPC method in the path", request.Method)
	}
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/grpc")
	}
	request.Header.Set("Te", "trailers")
	marking := c.config.Marking
	marking.InQuery = false // the path is the method's name
	call := &grpcCall{client: c, head: marking.h2Head(request, o), health: health}
	call.message, err = encodeOnce(c, request.URL.String(), target.Body, func() (*grpcMessage, error) {
		return newGRPCMessage(request, o, target.Body)
	})
	if err != nil {
		return nil, err
	}
	return &sessionTransport[*h2Session]{h2PoolFor(c, o), call.send}, nil
}

// send sets no grpc-timeout, as the server's deadline error would race with the prober's own time-out.
func (g *grpcCall) send(s *h2Session, r *recording.Request, seq string, deadline time.Time) error {
	const maxHealthResponse = 1 << 10
	config := &g.client.config
	message, err := g.message.framed(s, deadline)
	if err != nil {
		return err
	}
	body := grpcBody{bodySearch: bodySearch{want: g.client.wantBody}, limit: grpcPrefix}
	if g.health {
		body.limit = maxHealthResponse
	}
	got, err := s.roundTrip(g.head(seq), seq, message, &body, deadline)
	r.BytesOut, r.BytesIn = uint64(len(message)), body.size
	if got.note(g.client, r, err); err != nil {
		return err
	}
	if got.grpcStatus == "" && got.status != http.StatusOK {
		return g.client.withAuthor(badStatus(got.status, "the answer is not gRPC"), &got.response)
	}
	code, err := grpcCodeOf(got)
	switch {
	case err != nil:
		return err
	case !slices.Contains(config.ExpectCodes, code) && (code != grpcOK || len(config.ExpectCodes) > 0):
		return g.client.withAuthor(&failure{name: "grpc-" + grpcCodes[code], detail: g.explain(code)}, &got.response)
	case code == grpcOK && !body.isOneMessage():
		return malformed("the answer is not one whole message: give a unary method")
	case code == grpcOK && g.health && !isServing(body.start[grpcPrefix:]):
		return &failure{name: recording.GRPCNotServing, detail: "the health check did not answer SERVING"}
	case body.lacksText():
		return errBodyLacksText
	case seq != "":
		g.client.noteGood(&got.authorship)
	}
	return nil
}

// explain suggests a fix. It leaves out the server's own message, which may quote the request.
func (g *grpcCall) explain(code int) string {
	switch {
	case code == grpcUnimplemented && g.health:
		return "the server has no health service: name a unary method that is safe to repeat, with --path /package.Service/Method"
	case code == grpcUnimplemented:
		return "the server has no such method: check --path"
	case code == grpcNotFound && g.health:
		return `the health service does not know this name: give one with --body '{"service": "NAME"}'`
	}
	return ""
}

func grpcCodeOf(got h2Response) (int, error) {
	code, err := strconv.Atoi(got.grpcStatus)
	switch {
	case got.grpcStatus == "" && strings.HasPrefix(got.contentType, "application/grpc"):
		return 0, &failure{name: recording.Truncated, detail: "the answer ended with no gRPC status"}
	case err != nil:
		return 0, malformed("the answer is not gRPC")
	case code < 0 || code >= len(grpcCodes):
		return grpcUnknown, nil
	}
	return code, nil
}

// grpcBody keeps the start of a response, up to limit.
type grpcBody struct {
	bodySearch
	start []byte
	limit int
}

func (b *grpcBody) Write(p []byte) (int, error) {
	b.start = append(b.start, p[:min(len(p), b.limit-len(b.start))]...)
	return b.bodySearch.Write(p)
}

func (b *grpcBody) isOneMessage() bool {
	return len(b.start) >= grpcPrefix && b.size == grpcPrefix+uint64(binary.BigEndian.Uint32(b.start[1:]))
}

func isServing(answer []byte) bool {
	const statusField, serving = 1, 1
	var status uint64
	eachField(answer, func(number protowire.Number, kind protowire.Type, value []byte) {
		if number == statusField && kind == protowire.VarintType {
			status, _ = protowire.ConsumeVarint(value)
		}
	})
	return status == serving
}

// eachField visits a serialized message's fields, and reports whether it is well formed.
func eachField(message []byte, visit func(protowire.Number, protowire.Type, []byte)) bool {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return false
		}
		_, _, tag := protowire.ConsumeTag(message)
		value := message[tag:size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		visit(number, kind, value)
		message = message[size:]
	}
	return true
}
