package load

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	oldreflection "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const unaryCall = "/grpc.testing.TestService/UnaryCall"

// echoService answers with the payload, or the status, that it is asked for.
type echoService struct {
	testpb.UnimplementedTestServiceServer
	during func(context.Context)
	calls  atomic.Int32
}

func (e *echoService) UnaryCall(ctx context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if e.calls.Add(1); e.during != nil {
		e.during(ctx)
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("x-pod", "web-1"))
	return &testpb.SimpleResponse{Payload: request.Payload}, status.Error(codes.Code(request.GetResponseStatus().GetCode()), "secret")
}

func serveGRPC(t *testing.T, register func(*grpc.Server), options ...grpc.ServerOption) (*grpc.Server, string) {
	server, listener := grpc.NewServer(options...), listen(t)
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, "grpc://" + listener.Addr().String()
}

func (e *echoService) register(server *grpc.Server) { testpb.RegisterTestServiceServer(server, e) }

func TestGRPCHealthCheck(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	state := health.NewServer()
	state.SetServingStatus("cart", healthpb.HealthCheckResponse_NOT_SERVING)
	register := func(server *grpc.Server) { healthpb.RegisterHealthServer(server, state) }
	_, address := serveGRPC(t, register)
	_, secure := serveGRPC(t, register, grpc.Creds(credentials.NewServerTLSFromCert(&certified.TLS.Certificates[0])))
	_, without := serveGRPC(t, func(*grpc.Server) {})

	newSessionClient(t, http.MethodPost, address).want(t, "")
	newSessionClient(t, http.MethodPost, strings.Replace(secure, "grpc", "grpcs", 1)).want(t, "")
	newSessionClient(t, http.MethodPost, address, withBody(`{"service": "till"}`)).want(t, "grpc-not-found")
	cart := newSessionClient(t, http.MethodPost, address, withBody(`{"service": "cart"}`))
	if got := cart.want(t, recording.GRPCNotServing); got.Stage != recording.Answered || cart.check(t) != got.Error {
		t.Errorf("got %+v, and %q from a direct check", got, cart.check(t))
	}
	if got := newSessionClient(t, http.MethodPost, without).want(t, "grpc-unimplemented"); !strings.Contains(got.Detail, "--path") {
		t.Errorf("detail = %q, want the way out", got.Detail)
	}
}

func TestGRPCMessages(t *testing.T) {
	t.Parallel()
	echo := &echoService{}
	_, plain := serveGRPC(t, echo.register)
	_, described := serveGRPC(t, func(s *grpc.Server) { echo.register(s); reflection.RegisterV1(s) })
	_, old := serveGRPC(t, func(s *grpc.Server) {
		echo.register(s)
		oldreflection.RegisterServerReflectionServer(s, reflection.NewServer(reflection.ServerOptions{Services: s}))
	})
	serialized, _ := proto.Marshal(&testpb.SimpleRequest{Payload: &testpb.Payload{Body: []byte("hello")}})
	const hello = `{"payload": {"body": "aGVsbG8="}}`
	for _, test := range []struct {
		address, body, want string
		codes               []int
	}{
		{plain, string(serialized), "", nil},
		{plain, "{}", "assertion", nil},
		{plain, hello, "no-reflection", nil},
		{described, hello, "", nil},
		{old, hello, "", nil},
		{described, `{"responseSize": "secret"}`, "bad-message", nil},
		{described, `{"responseStatus": {"code": 14}}`, "grpc-unavailable", nil},
		{described, `{"responseStatus": {"code": 99}}`, "grpc-unknown", nil},
		{described, hello, "grpc-ok", []int{5}},
	} {
		c := newSessionClient(t, http.MethodPost, test.address+unaryCall, withBody(test.body), expecting("hello"), func(c *Config) { c.ExpectCodes = test.codes })
		for range 2 {
			got := c.want(t, test.want)
			own := test.want == recording.NoReflection || test.want == recording.BadMessage
			if got.Unsent != own || !own && got.Pod != "web-1" || strings.Contains(got.Detail, "secret") {
				t.Errorf("%s: got %+v", test.body, got)
			}
		}
	}
	newSessionClient(t, http.MethodPost, described+unaryCall, withBody(`{"responseStatus": {"code": 5}}`), func(c *Config) { c.ExpectCodes = []int{5} }).want(t, "")
}

func TestGRPCStopCutsAndGracefulStopDoesNot(t *testing.T) {
	t.Parallel()
	for _, graceful := range []bool{false, true} {
		arrived, finish := make(chan bool, 2), make(chan bool)
		echo := &echoService{during: func(context.Context) { arrived <- true; <-finish }}
		server, address := serveGRPC(t, echo.register)
		c := newSessionClient(t, http.MethodPost, address+unaryCall)
		result := c.start()
		<-arrived
		if graceful {
			go server.GracefulStop()
			eventually(t, "the GOAWAY is seen", c.sawGoAway)
		} else {
			server.Stop()
		}
		close(finish)
		got, turnover := <-result, c.turnover()
		if cut := got.Error == recording.EOF || got.Error == recording.Reset; graceful && got.Error != "" || !graceful && !cut {
			t.Errorf("graceful %t: got %+v", graceful, got)
		}
		if echo.calls.Load() != 1 || (turnover.Closed > 0) != graceful {
			t.Errorf("graceful %t: got %d calls and %+v", graceful, echo.calls.Load(), turnover)
		}
	}
}

func TestGRPCAgainstOtherAnswers(t *testing.T) {
	t.Parallel()
	for want, pairs := range map[string][]string{
		"http-502":  {":status", "502"},
		"malformed": {":status", "200", "content-type", "text/html"},
		"truncated": {":status", "200", "content-type", "application/grpc"},
	} {
		address := serveFrames(t, func(f frames, id uint32) bool { return f.headers(id, true, pairs...) })
		newSessionClient(t, http.MethodPost, strings.Replace(address, "h2c", "grpc", 1)).want(t, want)
	}
}

func TestMistakesInGRPCAndWebSocketTargets(t *testing.T) {
	t.Parallel()
	for want, target := range map[string]vegeta.Target{
		"/package.Service/Method": {Method: "POST", URL: "grpc://shop/health"},
		"use POST":                {Method: "GET", URL: "grpc://shop/"},
		"neither a JSON object":   {Method: "POST", URL: "grpc://shop/a.B/C", Body: []byte(`{"a": `)},
		"takes only":              {Method: "POST", URL: "grpc://shop/", Body: []byte(`{"id": 1}`)},
		"use GET":                 {Method: "POST", URL: "ws://shop/"},
		"pass --body":             {Method: "GET", URL: "ws://shop/"},
	} {
		_, err := New(Config{Targets: []vegeta.Target{target}, Rate: 1, Lanes: newLane, ExpectBody: "x"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", target.URL, err, want)
		}
	}
}
