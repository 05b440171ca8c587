package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func serveLoad(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func answerWell(http.ResponseWriter, *http.Request) {}

func failSecond(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Vegeta-Seq") == "1" {
		w.WriteHeader(http.StatusBadGateway)
	}
}

// loadTwice sends two requests. One late request is allowed, so a busy machine still gets a verdict.
// Only tests that send load are parallel in this package: one that uses the CPU could make both requests late.
func loadTwice(t *testing.T, args ...string) outcome {
	return invoke(t, append([]string{"load", "--rate", "2", "--duration", "1s"}, args...)...)
}

func (o outcome) report(t *testing.T) (parsed report.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.out), &parsed); err != nil {
		t.Fatalf("%v in %+v", err, o)
	}
	return parsed
}

func TestLoadVerdicts(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		handle        http.HandlerFunc
		flag          string
		code, dropped int
	}{
		"clean":           {answerWell, "--connections=both", 0, 0},
		"over the budget": {failSecond, "--connections=new", 1, 1},
		"within it":       {failSecond, "--max-dropped=1", 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := loadTwice(t, serveLoad(t, test.handle), test.flag, "-o", "json")
			got.expect(t, test.code, "")
			parsed, want := got.report(t), report.Requests{Sent: 2, OK: 2 - test.dropped, Dropped: test.dropped}
			if parsed.Requests != want || parsed.Errors["http-502"] != test.dropped || len(parsed.Drops) != test.dropped {
				t.Errorf("got %+v with %v, want %+v", parsed.Requests, parsed.Errors, want)
			}
		})
	}
}

func TestRecordingGivesTheSameReportAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	url := strings.Replace(serveLoad(t, failSecond), "//", "//SECRET:SECRET@", 1) + "/?key=SECRET&SECRET=#SECRET"
	live := loadTwice(t, url, "-H", "X-Key: SECRET", "--body", "SECRET", "--record", in("run.rec"),
		"--json", in("run.json"), "--junit", in("run.xml"), "--markdown", in("run.md"))
	live.expect(t, 1, "502")

	rec, err := recording.Open(in("run.rec"))
	if err != nil {
		t.Fatal(err)
	}
	defer rec.Close()
	facts, _ := json.Marshal(rec.Facts)
	shown := map[string]string{"text": live.out, "progress": live.err, "recording": fmt.Sprint(rec.Header, string(facts))}
	if err := rec.EachRequest(func(r recording.Request) { shown["recording"] += fmt.Sprint(r) }); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"run.json", "run.xml", "run.md"} {
		content, _ := os.ReadFile(in(name))
		shown[name] = string(content)
	}
	for name, text := range shown {
		if strings.Contains(text, "SECRET") || text == "" && name != "progress" {
			t.Errorf("%s is empty or holds a secret:\n%s", name, text)
		}
	}
	for format, want := range map[string]string{"table": live.out, "json": shown["run.json"], "markdown": shown["run.md"]} {
		again := invoke(t, "report", in("run.rec"), "-o", format)
		if diff := cmp.Diff(want, again.out); diff != "" || again.code != live.code {
			t.Errorf("%s: got exit %d (-live +again):\n%s", format, again.code, diff)
		}
	}

	var codes []uint16
	decoder := vegeta.NewJSONDecoder(strings.NewReader(invoke(t, "report", in("run.rec"), "-o", "vegeta").out))
	for result := (vegeta.Result{}); decoder.Decode(&result) == nil; {
		codes = append(codes, result.Code)
	}
	if diff := cmp.Diff([]uint16{200, 502}, codes); diff != "" {
		t.Errorf("vegeta's results (-want +got):\n%s", diff)
	}
}

func TestCompareAndCutRecordings(t *testing.T) {
	t.Parallel()
	before, after := saveFile(t, "before.json", ""), saveFile(t, "after.rec", "")
	loadTwice(t, serveLoad(t, failSecond), "--json", before, "--connections", "new").expect(t, 1, "")
	loadTwice(t, serveLoad(t, answerWell), "--record", after, "-o", "vegeta").expect(t, 0, `"code":200`)
	for _, format := range []string{"table", "json", "markdown"} {
		invoke(t, "compare", before, after, "-o", format).expect(t, 0, "connections")
	}
	whole, err := os.ReadFile(after)
	if err != nil {
		t.Fatal(err)
	}
	invoke(t, "report", saveFile(t, "cut.rec", string(whole[:len(whole)-1]))).expect(t, 3, "The recording is cut")
}

func TestInterruptedLoadDrainsAndIsInconclusive(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var arrived atomic.Int64
	url := serveLoad(t, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == 3 {
			interrupt()
		}
		<-ctx.Done()
	})
	got := invokeAs(ctx, "rollprobe", "load", url, "--duration", "20s", "-o", "json")
	got.expect(t, 3, "")
	if parsed := got.report(t); parsed.Reason != recording.Interrupted || parsed.Requests.OK != int(arrived.Load()) || parsed.Requests.Dropped > 0 {
		t.Errorf("got %s with %+v, want it interrupted with all %d answered", parsed.Reason, parsed.Requests, arrived.Load())
	}
}

func TestWrongScriptIsBadInput(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	record := func(kind byte, content string) string {
		return string([]byte{1, kind, 0, 1, 0, byte(len(content)), 0, 0}) + content
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, record(7, "Primary script unknown")+record(6, "Status: 404\r\n\r\n")+record(3, string(make([]byte, 8))))
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	address := listener.Addr().String()
	for _, target := range []string{"fastcgi://" + address, "--targets=" + saveFile(t, "targets", "GET fcgi://"+address+"/")} {
		got := loadTwice(t, target, "--script", "/app/gone.php")
		if got.code != exitBadInput || got.out != "" || !strings.Contains(got.err, "no script /app/gone.php") {
			t.Errorf("%s: got %+v, want exit 2 and the script named", target, got)
		}
	}
}

func TestEachLimitOfZeroIsALimit(t *testing.T) {
	t.Parallel()
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if count.Add(1)%10 == 5 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	// Each limit of 0 is paired with one that allows the drops, so that the default budget of no drops does not apply.
	for _, limits := range []string{
		"--max-dropped 100 --max-outage 0", "--max-dropped 100 --max-outage 0s", "--max-outage 1m --max-dropped 0", "--max-dropped 100 --max-dropped-ratio 0",
	} {
		got := invoke(t, append([]string{"load", server.URL, "--rate", "50", "--duration", "200ms", "-o", "json"}, strings.Fields(limits)...)...)
		if !regexp.MustCompile(`"overBudget": \[\s*"[^"]*against a budget of 0`).MatchString(got.out) || got.code == 0 {
			t.Errorf("%s: exit %d with %s", limits, got.code, got.out)
		}
	}
}
