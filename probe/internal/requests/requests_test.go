package requests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/internal/load"
	"github.com/rollprobe/rollprobe/probe/internal/options"
)

func TestOptionsBecomeRequests(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{"web": "GET HTTP://shop/a", "mixed": "GET http://shop/a\nGET fastcgi://shop/b"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for want, adjust := range map[string]func(*options.Options){
		"http GET http://web:80/ [new reuse]":       func(*options.Options) {},
		"http POST http://web:80/a?b=c [new reuse]": func(o *options.Options) { o.Body, o.Path = "x", "a?b=c" },
		"https PUT https://shop/b [reuse]": func(o *options.Options) {
			o.URL, o.Path, o.Method, o.Connections = "https://shop/a?q", "/b", "put", "reuse"
		},
		"fastcgi GET fastcgi://web:80/ [new]":                             func(o *options.Options) { o.Script = "/a.php" },
		"fastcgi GET fastcgi://php/ [new]":                                func(o *options.Options) { o.URL, o.Params = "fcgi://php", []string{"SCRIPT_FILENAME=/a.php"} },
		"http GET http://shop/a [new reuse]":                              func(o *options.Options) { o.Targets = "web" },
		"fastcgi GET fastcgi://shop/a [new]":                              func(o *options.Options) { o.Targets, o.Service, o.Script = "web", "php", "/a.php" },
		"grpc POST grpc://web:80/grpc.health.v1.Health/Check [new reuse]": func(o *options.Options) { o.Protocol = "grpc" },
		"grpcs POST grpcs://shop/a.B/C": func(o *options.Options) {
			o.URL, o.Protocol, o.ExpectStatus = "https://shop/a.B/C", "grpc", "OK,NOT_FOUND,7"
		},
		"ws GET ws://shop/":                       func(o *options.Options) { o.URL, o.Body = "ws://shop", "hello" },
		"wss GET wss://shop/":                     func(o *options.Options) { o.URL, o.Protocol = "https://shop", "websocket" },
		"h2c GET h2c://shop/a":                    func(o *options.Options) { o.Targets, o.Protocol = "web", "http2" },
		"--protocol h2 contradicts the URL":       func(o *options.Options) { o.URL, o.Protocol = "http://shop", "h2" },
		"--expect-status holds a gRPC code":       func(o *options.Options) { o.URL, o.ExpectStatus = "http://shop", "not-found" },
		"--expect-status holds an HTTP status":    func(o *options.Options) { o.Protocol, o.ExpectStatus = "grpc", "200" },
		"FastCGI needs a script":                  func(o *options.Options) { o.Targets = "mixed" },
		"--cacert holds no certificate":           func(o *options.Options) { o.URL, o.CACert = "https://shop", "web" },
		"the value of header A holds a character": func(o *options.Options) { o.Headers = []string{"A: b\r\nC: d"} },
		`--expect-status cannot hold "299-200"`:   func(o *options.Options) { o.ExpectStatus = "2XX, 299-200" },
	} {
		o := options.Options{Dir: dir, Rate: 100, ResponseTimeout: 5 * time.Second}
		adjust(&o)
		spec, err := Read(o, o.Service != "")
		got := fmt.Sprint(err)
		if err == nil {
			config, err := spec.Config(Destination{Scheme: "http", Host: "web:80"})
			if err != nil {
				t.Fatal(err)
			}
			got = fmt.Sprintf("%s %s %s %v", config.Protocol, config.Targets[0].Method, config.Targets[0].URL, config.Lanes)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyHarmlessRequestsGoStraightToPods(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		target vegeta.Target
		want   bool
	}{
		{vegeta.Target{Method: "GET", URL: "h2c://web/"}, true},
		{vegeta.Target{Method: "POST", URL: "h2c://web/grpc.health.v1.Health/Check"}, false},
		{vegeta.Target{Method: "POST", URL: "grpc://web/grpc.health.v1.Health/Check"}, true},
		{vegeta.Target{Method: "POST", URL: "grpc://web/shop.Cart/Pay"}, false},
		{vegeta.Target{Method: "GET", URL: "ws://web/"}, true},
		{vegeta.Target{Method: "GET", URL: "ws://web/", Body: []byte("pay")}, false},
	} {
		if got := load.ChangesNothing(test.target); got != test.want {
			t.Errorf("%+v: got %t, want %t", test.target, got, test.want)
		}
	}
}
