package route

import (
	"testing"

	core "k8s.io/api/core/v1"
)

func TestSchemeOfAPort(t *testing.T) {
	for _, test := range []struct {
		name, appProtocol string
		port              int32
		want              string
	}{
		{"", "", 80, ""}, {"web", "", 443, "https"}, {"http", "", 443, "http"}, {"web-tls", "", 80, ""},
		{"http", "kubernetes.io/h2c", 443, "h2c"}, {"", "kubernetes.io/ws", 80, "ws"}, {"", "kubernetes.io/wss", 80, "wss"},
		{"", "GRPC", 50051, "grpc"}, {"grpc-api", "", 9090, "grpc"}, {"grpc", "", 443, "grpcs"}, {"grpc-tls", "", 9090, "grpcs"},
		{"grpc-web", "", 80, ""}, {"", "grpc-web", 80, ""}, {"grpc", "tcp", 80, ""}, {"grpcurl", "", 80, ""},
		{"http2", "", 80, "h2c"}, {"http2-api", "", 443, "h2"}, {"websocket", "", 80, "ws"},
	} {
		port := core.ServicePort{Name: test.name, Port: test.port}
		if test.appProtocol != "" {
			port.AppProtocol = &test.appProtocol
		}
		if got := schemeOf(port); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
