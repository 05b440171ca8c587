package report_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report"
)

func patchOf(r *report.Report) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r.Patch)
	return text.String()
}

const catchesTerm = 1 << 14

// running gives the old pods an inside view of these processes.
func (s *fakeRollout) running(shell bool, processes ...recording.Process) *fakeRollout {
	processes[0].First = true
	for i := range fakePods {
		s.more = append(s.more, recording.Fact{At: ms, Inside: &recording.Inside{Pod: fmt.Sprint("old-", i), Container: "app", Shell: shell, Processes: processes}})
	}
	return s
}

// cuttingKept makes a rollout whose pods, after a sleep, exit with a request on a kept connection unfinished.
func cuttingKept() *fakeRollout {
	s := newFakeRollout().withSleep(3 * time.Second)
	s.route = func(r *recording.Request) {
		r.End = r.Start + 300*ms
		for i := range fakePods {
			if stop := deletedAt(i) + s.stopAfter; r.Start == stop-200*ms {
				r.Lane, r.Reused, r.ConnectionAge = recording.ReuseLane, true, r.Start
				r.Stage, r.Status, r.Error, r.End = recording.Waiting, 0, recording.EOF, stop
			}
		}
	}
	return s
}

func TestAdviceKnowsTheServerFromItsProcesses(t *testing.T) {
	t.Parallel()
	type processes = []recording.Process
	server := func(pid, parent int, name, runs string) recording.Process {
		return recording.Process{PID: pid, Parent: parent, Name: name, Runs: runs, Catches: catchesTerm}
	}
	for name, c := range map[string]struct {
		processes  processes
		noShell    bool
		fix, patch string
	}{
		"httpd":                  {processes{server(1, 0, "apache2", "httpd")}, false, "SIGWINCH", `"sleep 3; kill -WINCH 1; while kill -0 1; do sleep 1; done"]},"sleep":null`},
		"nginx with no shell":    {processes{server(1, 0, "nginx", "nginx")}, true, "STOPSIGNAL SIGQUIT", "null"},
		"haproxy under an init":  {processes{{PID: 1, Name: "tini"}, server(7, 1, "haproxy", "haproxy")}, false, "SIGUSR1", "kill -USR1 $(grep -lsw '^haproxy'"},
		"uWSGI":                  {processes{server(1, 0, "uwsgi-core", "uwsgi")}, false, "gracefully_kill_them_all", "UWSGI_HOOK_MASTER_START"},
		"puma under a script":    {processes{{PID: 1, Name: "entry"}, server(8, 1, "ruby", "puma")}, false, "'exec puma ...'", "kill -TERM $(grep -lsw '^ruby'"},
		"node under npm":         {processes{server(1, 0, "npm start", "npm"), {PID: 9, Parent: 1, Name: "sh"}, server(10, 9, "node", "node")}, false, "not through npm", "'^node'"},
		"a name that has quotes": {processes{{PID: 1, Name: "sh"}, server(8, 1, "x'; reboot; '", "puma")}, false, "exec puma", "null"},
		"gunicorn":               {processes{server(1, 0, "gunicorn", "gunicorn")}, false, "--keep-alive 0", "GUNICORN_CMD_ARGS"},
		"Spring":                 {processes{server(1, 0, "java", "java")}, false, "server.shutdown=graceful", "SERVER_SHUTDOWN"},
		".NET":                   {processes{server(1, 0, "dotnet", "dotnet")}, false, "ShutdownTimeout", `"value":"30"`},
		"Envoy":                  {processes{server(1, 0, "envoy", "envoy")}, false, "drain_listeners", "null"},
		"Go":                     {processes{{PID: 1, Name: "shop", Catches: 0x7fc1feff}}, false, "Server.Shutdown", "null"},
		"one that is not known":  {processes{server(1, 0, "shop", "")}, false, "finish its requests", "null"},
	} {
		t.Run(name, func(t *testing.T) {
			r := cuttingKept().running(!c.noShell, c.processes...).analyze(t)
			wantCauses(t, r, "keepalive-cut")
			wantAdvice(t, r.Findings[0].Fix, c.fix, "Only the application")
			if patch := patchOf(r); !strings.Contains(patch, c.patch) || c.patch == "null" && r.Patch != nil {
				t.Errorf("patch = %s, want %s", patch, c.patch)
			}
		})
	}
}

func TestAStartScriptIsBlamedOnlyUntilAHookStopsTheServer(t *testing.T) {
	t.Parallel()
	s := cuttingKept().running(true, recording.Process{PID: 1, Name: "sh"},
		recording.Process{PID: 8, Parent: 1, Name: "gunicorn", Runs: "gunicorn", Catches: catchesTerm})
	r := s.analyze(t)
	if patch := patchOf(r); !strings.Contains(patch, "kill -TERM") || !strings.Contains(patch, "--keep-alive 0") {
		t.Errorf("patch = %s, want the signal, and an end to the kept connections that gunicorn then closes", patch)
	}

	s.spec.Containers[0].PreStop = &recording.Hook{Kind: "exec", Sleep: 3 * time.Second, DoesMore: true, OnlyStops: true}
	r = s.analyze(t)
	wantCauses(t, r, "keepalive-cut")
	wantAdvice(t, r.Findings[0].Fix, "--keep-alive 0", "start script")
	if evidence, patch := r.Findings[0].Evidence, patchOf(r); strings.Contains(evidence, "SIGTERM") || strings.Contains(patch, "preStop") {
		t.Errorf("got %q and the patch %s, though the hook stopped the server", evidence, patch)
	}
}

func TestAVariableThatIsSetIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := cuttingKept().running(true, recording.Process{PID: 1, Name: "gunicorn", Runs: "gunicorn", Catches: catchesTerm})
	s.spec.Containers[0].Variables = []string{"GUNICORN_CMD_ARGS"}
	r := s.analyze(t)
	if wantAdvice(t, r.Findings[0].Fix, "already sets GUNICORN_CMD_ARGS", "from the manifest"); r.Patch != nil {
		t.Errorf("patch = %s, which overwrites the variable", patchOf(r))
	}
}

func TestAHookIsReplacedOnlyIfItJustStopsAKnownServer(t *testing.T) {
	t.Parallel()
	for _, onlyStops := range []bool{true, false} {
		s := newFakeRollout().running(true, recording.Process{PID: 1, Name: "nginx", Runs: "nginx"})
		s.spec.Containers[0].PreStop = &recording.Hook{Kind: "exec", DoesMore: true, OnlyStops: onlyStops}
		if patch := patchOf(s.analyze(t)); strings.Contains(patch, "sleep 3; kill -QUIT 1") != onlyStops {
			t.Errorf("with OnlyStops %v, the patch is %s", onlyStops, patch)
		}
	}
}

func TestOnePatchCoversAllFindings(t *testing.T) {
	t.Parallel()
	s := newFakeRollout()
	s.spec.Containers = append(s.spec.Containers, recording.ContainerSpec{Name: "cache"})
	s.fault = func(r *recording.Request, pod string, _ float64) {
		if strings.HasPrefix(pod, "new") && r.Start < deletedAt(int(pod[4]-'0'))+1500*ms {
			r.Pod = pod
			answer(r, 429)
		}
	}
	r := s.analyze(t)
	wantCauses(t, r, "endpoint-race", "not-ready")
	const want = `{"spec":{"template":{"spec":{"containers":[{"lifecycle":{"preStop":{"sleep":{"seconds":3}}},"name":"app",` +
		`"readinessProbe":{"httpGet":{"path":"/","port":80,"scheme":"HTTP"},"periodSeconds":1}},` +
		`{"lifecycle":{"preStop":{"sleep":{"seconds":6}}},"name":"cache"}],"terminationGracePeriodSeconds":30}}}}`
	if got := strings.TrimSpace(patchOf(r)); got != want {
		t.Errorf("patch = %s\nwant    %s", got, want)
	}

	s.spec.Containers[0].Readiness.Path = "/"
	if patch := patchOf(s.analyze(t)); strings.Contains(patch, "httpGet") || !strings.Contains(patch, "initialDelaySeconds") {
		t.Errorf("patch = %s, though the probe already makes that request", patch)
	}
}
