package main

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

// Most parallel tests here only wait for their load's schedule, so more can run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16")
	m.Run()
}

// outcome is what one command line did.
type outcome struct {
	code     int
	out, err string
}

func invokeAs(ctx context.Context, program string, args ...string) outcome {
	var out, err strings.Builder
	code := execute(ctx, streams{strings.NewReader(""), &out, &err}, append([]string{program}, args...))
	return outcome{code, out.String(), err.String()}
}

func invoke(t *testing.T, args ...string) outcome { return invokeAs(t.Context(), "rollprobe", args...) }

func (o outcome) expect(t *testing.T, code int, inOutput string) {
	t.Helper()
	if o.code != code || !strings.Contains(o.out, inOutput) {
		t.Fatalf("got exit %d, want %d and %q in:\n%s\nstandard error:\n%s", o.code, code, inOutput, o.out, o.err)
	}
}

func saveFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func visitCommands(command *cobra.Command, visit func(*cobra.Command)) {
	if !command.Hidden {
		visit(command)
		for _, child := range command.Commands() {
			visitCommands(child, visit)
		}
	}
}

func TestBadInputGetsOneLineWithCauseAndRemedy(t *testing.T) {
	const load = "load http://127.0.0.1:1/ --duration 1ms "
	t.Setenv("KUBECONFIG", saveFile(t, "kubeconfig", ""))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Chdir(filepath.Dir(saveFile(t, "targets", "GET http://127.0.0.1:1/\n")))
	for line, want := range map[string]string{
		"lod":                                     "Did you mean this? load",
		"frobnicate":                              "see 'rollprobe --help'",
		"load":                                    "give a URL, or --targets",
		"load 127.0.0.1:1":                        "has no scheme: start it with http://",
		"load ftp://127.0.0.1:1":                  "http, https",
		"load http://a:SECRET@127.0.0.1:x/":       "write it as http://HOST:PORT/PATH",
		"load http://127.0.0.1:99999/":            "use 1 to 65535",
		"load fastcgi://127.0.0.1:1":              "pass --script",
		load + "--rat 5":                          "unknown flag: --rat: see 'rollprobe load --help'",
		load + "--rate 0":                         "--rate cannot be 0: give 0.1 to",
		load + "--rate fast":                      "such as 200 or 200/s",
		load + "--response-timeout 5":             "a duration needs a unit: write 5s",
		load + "--insecure=maybe":                 "write true or false",
		load + "--connections old":                "choose from new, reuse, both",
		load + "-o yaml":                          "choose from table, json",
		load + "-H SECRET":                        "write 'Name: value'",
		load + "--expect-status 2x":               "write a list such as",
		load + "--max-dropped-ratio 5":            "give 0 to 1",
		load + "--protocol https":                 "change its scheme",
		load + "--script /a.php":                  "pass --protocol fastcgi",
		load + "--body @gone":                     "gone does not exist: check the path",
		load + "--key targets":                    "pass --cert too",
		load + "--targets targets":                "keep one",
		load + "--record gone/a.rec":              "a path that can be written",
		load + "--record a --json a":              "give it another file",
		"load --targets targets --record targets": "--record would overwrite targets",
		"load --targets targets --json targets":   "--json would overwrite targets",
		"report":                                  "report takes one recording",
		"report gone.rec":                         "give a file that --record wrote",
		"report targets":                          "not a rollprobe recording: make one",
		"compare targets":                         "compare takes two",
		"suite gone.yaml --dry-run":               "check the path",
		load + "--pushgateway http://a:SECRET@b/metrics/job/c": "the Pushgateway's own URL",
		"export":                                         "nothing to probe",
		"export web":                                     "write KIND/NAME",
		"export deploy/web":                              "pass --from local",
		"export gone.yaml":                               "check the path",
		"export -l a=b=c":                                "write labels as for kubectl",
		"export deploy/web --drill daily":                "write a cron schedule",
		"export deploy/web --history 0":                  "give 1 to",
		"export deploy/web --set-image a=b":              "unknown flag",
		"export deploy/web --web.config.file gone":       "--web.config.file cannot be used",
		"manifests exporter":                             "nothing to probe",
		"manifests exporter deploy/web --cacert targets": "drop --cacert",
		"manifests":                                      "manifests takes",
		"manifests job deploy/web --json a":              "drop --json",
		"run deploy/web --exec true --no-trigger":        "do not go together: keep one",
	} {
		got := invoke(t, strings.Fields(line)...)
		if got.code != exitBadInput || got.out != "" || strings.Count(got.err, "\n") != 1 ||
			!strings.Contains(got.err, want) || strings.Contains(got.err, "SECRET") {
			t.Errorf("%s: got %+v, want exit 2 and one line with %q", line, got, want)
		}
	}
}

func TestSuiteDryRunShowsWhatWasUnderstood(t *testing.T) {
	path := saveFile(t, "gate.yaml", "workload: deploy/web\nrate: 600/m\nrepeat: 5\n")
	got := invoke(t, "suite", path, "--dry-run", "--repeat", "2", "-o", "json")
	got.expect(t, 0, "")
	var listed struct{ Scenarios []map[string]string }
	err := json.Unmarshal([]byte(got.out), &listed)
	want := []map[string]string{{"name": "gate", "workload": "deploy/web", "rate": "10", "repeat": "2"}}
	if diff := cmp.Diff(want, listed.Scenarios); err != nil || diff != "" {
		t.Errorf("got the error %v (-want +got):\n%s", err, diff)
	}
	invoke(t, "suite", path, "--dry-run").expect(t, 0, "gate: roll deploy/web 5 times, at 10 requests a second")

	bad := saveFile(t, "bad.yaml", "workload: deploy/web\nrate: 0\n")
	if got := invoke(t, "suite", path, bad, "--dry-run"); got.code != exitBadInput || got.out != "" || !strings.Contains(got.err, "bad.yaml:1") {
		t.Errorf("got %+v, want the second file refused before anything is listed", got)
	}
}

func TestCommandsThatOnlyPrint(t *testing.T) {
	for line, want := range map[string]string{
		"rollprobe version":                                        "rollprobe ",
		"rollprobe manifests rbac deploy/web -n shop":              "kind: RoleBinding",
		"rollprobe manifests job deploy/web --image x --rate 60/m": "--rate=1\n",
		"rollprobe completion bash":                                "__start_rollprobe",
		"rollprobe __complete load --connections r":                "reuse\n",
		"bin/kubectl-rollprobe run --help":                         "  kubectl rollprobe run deploy/web",
		"bin/kubectl_complete-rollprobe lo":                        "load\t",
	} {
		words := strings.Fields(line)
		invokeAs(t.Context(), words[0], words[1:]...).expect(t, 0, want)
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	visitCommands((&app{name: "rollprobe"}).rootCommand(), func(command *cobra.Command) {
		got := invoke(t, append(strings.Fields(command.CommandPath())[1:], "--help")...)
		if _, examples, _ := strings.Cut(got.out, "Examples:\n"); got.code != 0 || !strings.Contains(examples, command.CommandPath()) {
			t.Errorf("%s: got %+v, want an example of it", command.CommandPath(), got)
		}
	})
}

func TestSuiteSkipsTheBodyThatAFlagNames(t *testing.T) {
	body := saveFile(t, "body.json", `{"id": 1}`)
	if err := os.WriteFile(filepath.Join(filepath.Dir(body), "gate.yaml"), []byte("workload: deploy/web"), 0o600); err != nil {
		t.Fatal(err)
	}
	invoke(t, "suite", filepath.Dir(body), "--body", "@"+body, "--dry-run").expect(t, 0, "gate: roll deploy/web")
}
