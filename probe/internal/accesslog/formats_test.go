package accesslog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	marker    = "k3x9"
	request   = `"GET /?rollprobe=k3x9-7 HTTP/1.1"`
	nginxHead = `10.0.0.9 - - [29/Dec/2026:07:28:43 +0000] ` + request
	envoyHead = `[2026-12-29T07:28:43.568Z] ` + request
	envoyMid  = ` 0 91 3 - "10.0.0.9" "rollprobe" "e5b6" "shop.test" `
	haHead    = `10.0.0.9:36660 [29/Dec/2026:07:28:42.984] www~ `
)

func nginxErrorLine(message, upstream string) string {
	return fmt.Sprintf(`2026/12/29 07:28:43 [error] 16#16: *3 %s, client: 10.0.0.9, server: , request: %s, upstream: "%s/?rollprobe=k3x9-7", host: "web"`,
		message, request, upstream)
}

var refusedLine = nginxErrorLine("connect() failed (111: Connection refused) while connecting to upstream", "http://10.1.0.1:80")

// describe writes each Logged fact as PEER:OUTCOME for each attempt, with a semicolon between facts.
func describe(facts []recording.Fact) string {
	var all []string
	for _, fact := range facts {
		if found := fact.Logged; found != nil {
			var words []string
			for _, attempt := range found.Attempts {
				words = append(words, attempt.Peer+":"+attempt.Outcome)
			}
			if found.NoBackend {
				words = append(words, "no-backend")
			}
			all = append(all, strings.Join(words, " "))
		}
	}
	return strings.Join(all, "; ")
}

func logOf(name string, lines ...string) *log {
	l := newLog(name, marker)
	for _, line := range lines {
		l.read([]byte(line), "")
	}
	return l
}

// The lines of nginx, HAProxy and Traefik that their real programs can give are in TestRealProxies.
var formatTests = []struct {
	name, lines, format, want, problem string
	good                               bool
}{
	{name: "combined", lines: nginxHead + ` 502 157 "-" "rollprobe" "10.9.9.9"`, format: "nginx", problem: "log_format"},
	{name: "combined, retried", lines: refusedLine + "\n" + nginxHead + ` 200 2 "-" "-"`, good: true,
		format: "nginx", want: "10.1.0.1:refused :application", problem: "log_format"},
	{name: "combined, and the retry hung", lines: nginxHead + ` 499 0 "-" "-"` + "\n" + refusedLine, format: "nginx", want: "10.1.0.1:refused :", problem: "log_format"},
	{name: "bare fields", lines: nginxHead + ` 503 9 "-" "-" "10.9.9.9" 10.1.0.1:80, [fd00::2]:80 502, 503 0.1`, format: "nginx", want: "10.1.0.1: fd00::2:application"},
	{name: "a length is no status", lines: nginxHead + ` 502 9 "-" "-" 10.1.0.1:80 200`, format: "nginx", want: "10.1.0.1:"},
	{name: "the error log alone", lines: refusedLine, format: "nginx error log", want: "10.1.0.1:refused"},
	{name: "a warning", lines: nginxErrorLine("upstream server temporarily disabled while connecting to upstream", "http://10.1.0.1:80"), problem: "no line of this run"},
	{name: "a connect time-out", lines: nginxErrorLine("upstream timed out (110: Operation timed out) while connecting to upstream", "fastcgi://10.1.0.1:9000"),
		format: "nginx error log", want: "10.1.0.1:unreachable"},
	{name: "a sidecar", lines: "[pod/web-1/proxy] " + nginxHead + ` 502 9 "-" "-" unix:/run/app.sock`, format: "nginx", want: "web-1:"},
	{name: "ingress-nginx", good: true, format: "ingress-nginx", want: "10.1.0.1:refused 10.1.0.2:application",
		lines: refusedLine + "\n" + nginxHead + ` 200 2 "-" "-" 90 0.004 [shop-web-80] [] 10.1.0.1:80, 10.1.0.2:80 0, 2 0.000, 0.004 502, 200 5d22`},
	{name: "ingress-nginx, good", good: true, format: "ingress-nginx", lines: nginxHead + ` 200 2 "-" "-" 90 0.004 [shop-web-80] [] 10.1.0.2:80 2 0.004 200 5d22`},
	{name: "an error page is no retry", format: "ingress-nginx", want: "10.1.0.1:application",
		lines: nginxHead + ` 502 2 "-" "-" 90 0.004 [shop-web-80] 10.1.0.1:80 : 10.1.0.7:80 12 : 2 0.000 : 0.004 502 : 502 5d22`},
	{name: "no endpoints", format: "ingress-nginx", want: "no-backend", problem: "names an upstream",
		lines: nginxHead + ` 503 190 "-" "-" 90 0.000 [shop-web-80] [] - - - - 5d22`},
	{name: "a rate limit", format: "ingress-nginx", problem: "names an upstream", lines: nginxHead + ` 503 190 "-" "-" 90 0.000 [shop-web-80] [] - - - - 5d22` +
		"\n" + `2026/12/29 07:28:43 [error] 16#16: *3 limiting requests, excess: 5.1 by zone "z", client: 10.0.0.9, server: , request: ` + request},
	{name: "ingress-nginx JSON", format: "ingress-nginx JSON", want: "10.1.0.1: 10.1.0.2:application",
		lines: `{"args": "rollprobe=k3x9-7", "status": 500, "proxy_upstream_name": "x", "upstream": {"addr": "10.1.0.1:80, 10.1.0.2:80", "status": "504, 500"}}`},
	{name: "JSON with no upstream", lines: `{"uri": "/?rollprobe=k3x9-7", "server_name": "web-1", "status": 502}`, format: "JSON", problem: "upstream_addr"},
	{name: "Docker's wrapper", lines: fmt.Sprintf(`{"log":%q,"stream":"stderr"}`, refusedLine+"\n"), format: "nginx error log", want: "10.1.0.1:refused"},
	{name: "Traefik's retries", good: true, format: "Traefik JSON", want: ": 10.1.0.2:application",
		lines: `{"DownstreamStatus":200,"RequestPath":"/?a\u0026rollprobe=k3x9-7","RetryAttempts":1,"ServiceURL":{"Scheme":"http","Host":"10.1.0.2:80"}}`},
	{name: "Traefik with no route", lines: nginxHead + ` 404 19 "-" "-" 5 "-" "-" 0ms`, format: "Traefik", want: "no-backend", problem: "names an upstream"},
	{name: "OpenShift's router", format: "HAProxy", want: "web-7d9f-x2:unreachable",
		lines: `Dec 29 07:28:42 r haproxy[16]: ` + haHead + `be_http:shop:web/pod:web-7d9f-x2:web:http:10.1.0.1:80 0/0/-1/-1/5001 503 217 - - sC-- 1/1/0/0/0 0/0 {a b} ` + request},
	{name: "HAProxy's slots", lines: haHead + `web/SRV_1 0/0/0/-1/0 502 209 - - SH-- 1/1/0/0/0 0/0 ` + request, format: "HAProxy", want: ":reset", problem: "%si"},
	{name: "HAProxy with %si", lines: haHead + `web/SRV_1 0/0/0/-1/0 502 209 - - SH-- 1/1/0/0/+1 0/0 ` + request + " 10.1.0.1", format: "HAProxy", want: ": 10.1.0.1:reset"},
	{name: "Envoy", lines: envoyHead + ` 503 UF` + envoyMid + `"tcp://10.1.0.1:80"`, format: "Envoy", want: "10.1.0.1:unreachable"},
	{name: "Envoy with no pod", lines: envoyHead + ` 503 UH` + envoyMid + `"-"`, format: "Envoy", want: "no-backend", problem: "names an upstream"},
	{name: "Envoy relays", lines: envoyHead + ` 500 -` + envoyMid + `"10.1.0.1:80"`, format: "Envoy", want: "10.1.0.1:application"},
	{name: "Istio's gateway and sidecar", format: "Envoy", want: ": 10.1.0.1:application; 10.1.0.1:refused",
		lines: envoyHead + ` 503 URX via_upstream - "-"` + envoyMid + `"10.1.0.1:80" outbound|80||web 10.1.0.8:485 10.1.0.8:80 10.0.0.9:558 - -` + "\n" +
			envoyHead + ` 503 UF upstream_reset_before_response_started{connection_failure,delayed_connect_error:_111} - "-"` + envoyMid + `"10.1.0.1:80" inbound|80|| -`},
	{name: "Envoy JSON", format: "Envoy JSON", want: ": : 10.1.0.1:reset",
		lines: `{"user_agent":"rollprobe k3x9-7","response_code":503,"response_flags":"UC","upstream_host":"10.1.0.1:80","upstream_request_attempt_count":3,"x":null}`},
	{name: "another run", lines: strings.ReplaceAll(refusedLine, marker, "zzzz"), problem: "no line of this run"},
	{name: "an unknown format", lines: "GET /?rollprobe=k3x9-7 took 3ms", problem: "format that is not known"},
}

func TestFormats(t *testing.T) {
	t.Parallel()
	for _, test := range formatTests {
		drops := Drops{7: recording.Answered}
		if test.good {
			drops = nil
		}
		facts := factsOf([]*log{logOf("a", strings.Split(test.lines, "\n")...)}, drops)
		got := facts[0].AccessLog
		if describe(facts) != test.want || got.Format != test.format || (got.Matched == 1) != (test.format != "") ||
			!strings.Contains(got.Problem, test.problem) || test.problem == "" && got.Problem != "" {
			t.Errorf("%s: got %q and %+v, want %q", test.name, describe(facts), got, test.want)
		}
	}
}

func TestErrorLogExplainsAnotherFile(t *testing.T) {
	t.Parallel()
	facts := factsOf([]*log{logOf("error.log", refusedLine), logOf("access.log", nginxHead+` 200 2 "-" "-" 10.1.0.1:80, 10.1.0.2:80`)}, nil)
	if got, want := describe(facts), "10.1.0.1:refused 10.1.0.2:application"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzAnyLineGivesOnlyAddressesAndNames(f *testing.F) {
	for _, test := range formatTests {
		f.Add(test.lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		for _, upstream := range factsOf([]*log{logOf("a", strings.Split(lines, "\n")...)}, Drops{7: recording.Answered})[0].AccessLog.Upstreams {
			if len(upstream.Peer) > 253 || strings.Trim(upstream.Peer, "abcdefghijklmnopqrstuvwxyz0123456789.:-") != "" {
				t.Errorf("got the peer %q", upstream.Peer)
			}
		}
	})
}

// A run parses its lines beside the pacer, so this adds to the cost of each request.
func BenchmarkALineOfTheRun(b *testing.B) {
	l, line := newLog("a", marker), []byte(nginxHead+` 200 2 "-" "rollprobe" 90 0.004 [shop-web-80] [] 10.1.0.2:80 2 0.004 200 5d22a71d0a61264ab13b1244bed1836b`)
	for b.Loop() {
		l.read(line, "")
	}
	if err := l.kept.Close(); err != nil || l.matched != 1 {
		b.Fatalf("got %v and %d requests", err, l.matched)
	}
}
