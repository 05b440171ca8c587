package clustertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func TestFoundingCase(t *testing.T) {
	t.Parallel()
	for _, way := range []struct {
		name, failure string
		flags         []string
	}{
		{"through nginx", "http-502", []string{"deploy/php", "--rate", "200", "--service", "nginx"}},
		{"over FastCGI", "refused", []string{"deployment", "php", "--rate", "200", "--script", "/app/index.php"}},
	} {
		// TestTuneMendsTheFoundingCase also sends FastCGI.
		if !full && way.name == "over FastCGI" {
			continue
		}
		t.Run(way.name+", and then with the fix that it gives", func(t *testing.T) {
			t.Parallel()
			r := deploy(t, "deploy/php", "", "php-fpm", "nginx-front").run(way.flags...).failsFor("endpoint-race")
			wantTiedToStoppingPods(t, r, way.failure)
			fix, _ := json.Marshal(r.Findings[0].Patch)
			deploy(t, "deploy/php", string(fix), "php-fpm", "nginx-front").run(way.flags...).passes(8)
		})
		runIfFull(t, way.name+" with maxUnavailable 0", func(t *testing.T) {
			t.Parallel()
			s := deploy(t, "deploy/php", "{spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}}", "php-fpm", "nginx-front")
			wantTiedToStoppingPods(t, s.run(way.flags...).failsFor("endpoint-race"), way.failure)
		})
	}
}

func TestCountsCutKeepAliveRequestsThatVegetaHides(t *testing.T) {
	t.Parallel()
	s := goServer(t, containerPatch("web", "args: [-work=300ms, -on-signal=exit]"))
	target := vegeta.Target{Method: http.MethodGet, URL: "http://" + s.field("svc/web", ".spec.clusterIP")}
	attacker, stock := vegeta.NewAttacker(), make(chan vegeta.Metrics)
	go func() {
		var metrics vegeta.Metrics
		for result := range attacker.Attack(vegeta.NewStaticTargeter(target), vegeta.Rate{Freq: 50, Per: time.Second}, 3*time.Minute, "") {
			metrics.Add(result)
		}
		stock <- metrics
	}()
	r := s.run("deploy/web", "--pod-header", "X-Pod", "--no-conntrack").failsFor("keepalive-cut")
	attacker.Stop()

	// vegeta does see a cut on a connection's first request, which it does not resend.
	metrics := <-stock
	if seen := int(metrics.Requests) - metrics.StatusCodes["200"]; metrics.Requests == 0 || seen*2 >= r.Requests.Dropped {
		t.Errorf("vegeta saw %d failures in %d requests, and rollprobe %d: want vegeta to hide most", seen, metrics.Requests, r.Requests.Dropped)
	}
	if fresh, kept := r.Lanes[0], r.Lanes[1]; fresh.Dropped > 0 || kept.Dropped == 0 {
		t.Errorf("lanes %+v, want drops on reused connections only", r.Lanes)
	}
	if r.Findings[0].Patch != nil || r.Drops[0].Confidence != "exact" {
		t.Errorf("finding %+v and drop %+v, want no patch, and the pod known from its header", r.Findings[0], r.Drops[0])
	}
}

func TestWellBehavedServerPassesAndItsLogAgrees(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := goServer(t, fmt.Sprintf(`{spec: {template: {spec: {
		containers: [{name: web, command: [sh, -c, "exec sample -work=20ms >>/log/requests"], volumeMounts: [{name: log, mountPath: /log}]}],
		volumes: [{name: log, hostPath: {path: %q}}]}}}}`, dir))
	recorded := filepath.Join(dir, "run.rec")
	live := s.run("deploy/web", "--record", recorded, "--path", "/?token=hush", "-H", "Authorization: hush")
	r := live.passes(3)

	logged, sent := map[uint64]int{}, map[uint64]int{}
	for line := range strings.Lines(read(t, filepath.Join(dir, "requests"))) {
		var seq uint64
		if _, err := fmt.Sscanf(line, `request "%d"`, &seq); err != nil {
			t.Fatal(err)
		}
		logged[seq]++
	}
	rec := open(t, recorded)
	if err := rec.EachRequest(func(request recording.Request) { sent[request.Seq] = 1 }); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sent, logged); diff != "" || len(sent) != r.Requests.Sent {
		t.Errorf("%d requests in the report, and the recording against the server's log:\n%s", r.Requests.Sent, diff)
	}

	if offline := start(t, binary, "report", recorded, "-o", "json").exits(0); offline != live.stdout.String() {
		t.Errorf("the offline report differs:\n%s", cmp.Diff(live.stdout.String(), offline))
	}
	if facts, _ := json.Marshal(rec); strings.Contains(string(facts)+live.stdout.String()+live.stderr.String(), "hush") {
		t.Error("a secret is in the recording or the output")
	}
	var phases []string
	for _, phase := range r.Phases {
		phases = append(phases, phase.Name)
	}
	if got, want := strings.Join(phases, " "), "baseline scale-up replace drain settle"; got != want || len(r.Revisions) != 2 {
		t.Errorf("phases = %s, want %s; revisions = %+v, want old and new", got, want, r.Revisions)
	}
}

func open(t *testing.T, path string) *recording.Recording {
	t.Helper()
	rec, err := recording.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rec.Close() })
	return rec
}

func TestInterruptAndKill(t *testing.T) {
	t.Parallel()
	s := goServer(t, "")
	interrupted := s.run("deploy/web")
	interrupted.await("replace")
	interrupted.signal(os.Interrupt)
	if r := interrupted.gives(report.Inconclusive); r.Reason != "interrupted" || r.Requests.Sent == 0 || r.Requests.Dropped > 0 {
		t.Errorf("reason %q and requests %+v, want an interrupted run whose requests all drained", r.Reason, r.Requests)
	}
	if left := s.kubectl("get", "leases", "-o", "name"); left != "" {
		t.Errorf("it left %s", left)
	}

	recorded := filepath.Join(t.TempDir(), "run.rec")
	killed := s.run("deploy/web", "--record", recorded)
	killed.await("replace")
	s.run("deploy/web").refuses("is being measured by", fmt.Sprintf("process %d", killed.cmd.Process.Pid))
	killed.signal(os.Kill)
	r := start(t, binary, "report", recorded, "-o", "json").gives(report.Inconclusive)
	if r.Reason != "recording-cut" || r.Requests.Sent == 0 {
		t.Errorf("reason %q and requests %+v, want a cut recording with requests", r.Reason, r.Requests)
	}
	// The dead holder's lease does not stand in the way.
	s.run("deploy/web").passes(3)
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	s := goServer(t, "{spec: {replicas: 1}}")
	onTerminal := func(environment, answer string) string {
		command := fmt.Sprintf("env -u CI -u NO_COLOR TERM=xterm %s %s run deploy/web -n %s --from local --baseline-time 1s; echo exit $?",
			environment, binary, s.namespace)
		// script gives it a terminal, and ends early if its own input does.
		cmd := exec.CommandContext(t.Context(), "script", "-qc", command, "/dev/null")
		keys, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(keys, answer+"\n")
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(err, string(output))
		}
		return string(output)
	}
	wantText(t, onTerminal("", "n"), "context    lab", "deployment/web", "Go ahead?", "nothing was changed", "exit 2")
	if generation := s.field("deploy/web", ".metadata.generation"); generation != "1" {
		t.Errorf("generation = %s after a no, want 1", generation)
	}
	wantText(t, onTerminal("", "y"), "\x1b[K\r", "waiting for old pods to stop", "\x1b[1;32mPASS", "could have missed", "exit 0")
	plain := onTerminal("NO_COLOR=1", "y")
	if wantText(t, plain, "PASS", "exit 0"); strings.Contains(plain, "\x1b[0m") {
		t.Error("there are colours in spite of NO_COLOR")
	}
}
