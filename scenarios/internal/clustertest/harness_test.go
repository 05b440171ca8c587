package clustertest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollprobe/rollprobe/probe"
	"github.com/rollprobe/rollprobe/report"
)

var (
	restConfig *rest.Config
	kube       *kubernetes.Clientset
	kubeAny    *dynamic.DynamicClient
)

func connect() {
	var err error
	if restConfig, err = clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")); err != nil {
		panic(err)
	}
	restConfig.QPS = -1
	kube, kubeAny = kubernetes.NewForConfigOrDie(restConfig), dynamic.NewForConfigOrDie(restConfig)
}

// fixture is a namespace with an application in it. Each test has its own, and so its own Service
// addresses, which no NAT entry from another test can match.
type fixture struct {
	*testing.T
	namespace string
}

// containerPatch sets fields, in YAML's flow style, on one container.
func containerPatch(name, fields string) string {
	return fmt.Sprintf("{spec: {template: {spec: {containers: [{name: %s, %s}]}}}}", name, fields)
}

const sleepThree = "lifecycle: {preStop: {sleep: {seconds: 3}}}"

// app is the path of one of the catalog's applications, or of a manifest in testdata.
func app(name string) string {
	path := filepath.Join(root, "scenarios/catalog/apps", name+".yaml")
	if _, err := os.Stat(path); err != nil {
		return filepath.Join(root, "scenarios/internal/clustertest/testdata", name+".yaml")
	}
	return path
}

func deploy(t *testing.T, workload, patch string, apps ...string) fixture {
	t.Helper()
	options, setup := probe.DefaultOptions(), probe.Setup{Patch: patch}
	options.Workload, options.Timeout = workload, 3*time.Minute
	for _, name := range apps {
		setup.Manifests = append(setup.Manifests, app(name))
	}
	cluster, remove, err := setup.Deploy(t.Context(), probe.Cluster{}, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { go func() { _ = remove() }() })
	s := fixture{t, cluster.Namespace}
	s.awaitRoutes()
	return s
}

// goServer deploys the well-behaved server as deploy/web.
func goServer(t *testing.T, patch string) fixture {
	t.Helper()
	return deploy(t, "deploy/web", patch, "go-server")
}

func must(t *testing.T, input string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = root, strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, output, &stderr)
	}
	return string(output)
}

func (s fixture) kubectl(args ...string) string {
	s.Helper()
	return must(s.T, "", append([]string{"kubectl", "-n", s.namespace}, args...)...)
}

// patch takes YAML, which kubectl does not when it starts with a brace.
func (s fixture) patch(object, patch string, flags ...string) {
	s.Helper()
	s.kubectl(append([]string{"patch", object, "-p", "\n---\n" + patch}, flags...)...)
}

func (s fixture) apply(manifest string) {
	s.Helper()
	must(s.T, "---\n"+manifest, "kubectl", "-n", s.namespace, "apply", "-f", "-")
}

func (s fixture) field(object, path string) string {
	s.Helper()
	return s.kubectl("get", object, "-o", "jsonpath={"+path+"}")
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func eventually(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s waiting for %s", limit, what)
		}
	}
}

type sharedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
	// closed fails the next write, upon which os/exec closes its end of the pipe.
	closed atomic.Bool
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, os.ErrClosed
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// process is a running command.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr sharedBuffer
	ended          chan struct{}
}

func start(t *testing.T, command ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 12*time.Minute)
	p := &process{t: t, cmd: exec.CommandContext(ctx, command[0], command[1:]...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = t.TempDir(), &p.stdout, &p.stderr, time.Second
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		cancel()
		if <-p.ended; t.Failed() {
			t.Logf("%s\n%s\n%s", strings.Join(command, " "), &p.stderr, failureSummary(p.stdout.String()))
		}
	})
	return p
}

// failureSummary is the part of an output that tells why a test failed.
func failureSummary(output string) string {
	var r report.Report
	if json.Unmarshal([]byte(output), &r) != nil || r.Requests.Sent == 0 {
		return output[:min(len(output), 6000)]
	}
	return fmt.Sprintf("bursts: %+v\nfindings: %+v\nnotes: %q\nreach: %+v\n%s: %s",
		r.Bursts[:min(len(r.Bursts), 10)], r.Findings, r.Notes, r.Reach, r.Verdict, r.Summary)
}

func (s fixture) runArguments(args ...string) []string {
	return slices.Concat([]string{"run", "-n", s.namespace, "--yes", "-o", "json", "--baseline-time", "2s", "--response-timeout", "3s"}, args)
}

// run starts 'rollprobe run' on the node, sending its own load unless args say otherwise.
func (s fixture) run(args ...string) *process {
	s.Helper()
	return start(s.T, append([]string{binary}, s.runArguments(append([]string{"--from", "local"}, args...)...)...)...)
}

// runOutside starts it where only the API server and the nodes' own addresses route.
func (s fixture) runOutside(args ...string) *process {
	s.Helper()
	return start(s.T, append([]string{lab, "laptop", binary}, s.runArguments(args...)...)...)
}

// await returns once the progress has shown text.
func (p *process) await(text string) {
	p.t.Helper()
	eventually(p.t, 3*time.Minute, fmt.Sprintf("%q in the progress", text), func() bool {
		select {
		case <-p.ended:
			if !strings.Contains(p.stderr.String(), text) {
				p.t.Fatalf("it ended without showing %q", text)
			}
		default:
		}
		return strings.Contains(p.stderr.String(), text)
	})
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) exits(want int) string {
	p.t.Helper()
	<-p.ended
	if got := p.cmd.ProcessState.ExitCode(); got != want {
		p.t.Fatalf("exit code = %d, want %d", got, want)
	}
	return p.stdout.String()
}

// refuses checks that it exits 2, and that its last line has each of texts.
func (p *process) refuses(texts ...string) {
	p.t.Helper()
	output := p.exits(2)
	lines := strings.Split(strings.TrimSpace(p.stderr.String()), "\n")
	if wantText(p.t, lines[len(lines)-1], append(texts, "rollprobe: ")...); output != "" {
		p.t.Errorf("it printed %q, want nothing", output)
	}
}

func wantText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q is not in %q", text, got)
		}
	}
}

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// gives checks the verdict, the exit code and the totals.
func (p *process) gives(verdict report.Verdict) *report.Report {
	p.t.Helper()
	r := decode[report.Report](p.t, p.exits(verdict.ExitCode()))
	if r.Verdict != verdict {
		p.t.Fatalf("verdict = %s, want %s", r.Verdict, verdict)
	}
	var inPhases, inFindings int
	for _, phase := range r.Phases {
		inPhases += phase.Dropped
	}
	for _, finding := range r.Findings {
		inFindings += finding.Dropped
	}
	if n := r.Requests; n.Sent != n.OK+n.Dropped || inPhases != n.Dropped || inFindings != n.Dropped {
		p.t.Errorf("totals %+v, with %d drops in phases and %d in findings", n, inPhases, inFindings)
	}
	return r
}

// passes checks for a clean rollout of some number of pods.
func (p *process) passes(replaced int) *report.Report {
	p.t.Helper()
	r := p.gives(report.Pass)
	if r.Requests.Sent == 0 || r.Requests.Dropped > 0 || r.Rollout.ReplacedPods != replaced || r.Rollout.State != "complete" {
		p.t.Errorf("requests %+v and rollout %+v, want no drop and %d pods replaced", r.Requests, *r.Rollout, replaced)
	}
	return r
}

// failsFor checks the largest finding.
func (p *process) failsFor(cause string) *report.Report {
	p.t.Helper()
	r := p.gives(report.Fail)
	if r.Findings[0].Cause != cause {
		p.t.Errorf("largest finding = %s, want %s", r.Findings[0].Cause, cause)
	}
	return r
}

// wantTiedToStoppingPods checks that some drops with an error name a pod that had been deleted, and none a new one.
func wantTiedToStoppingPods(t *testing.T, r *report.Report, failure string) {
	t.Helper()
	tied := 0
	for _, drop := range r.Drops {
		name := cmp.Or(append([]string{drop.Pod}, drop.Candidates...)...)
		index := slices.IndexFunc(r.Pods, func(pod report.Pod) bool { return pod.Name == name })
		switch {
		case drop.Error != failure || drop.Cause != "endpoint-race":
		case index < 0 || r.Pods[index].Deleted == nil || !slices.Contains([]string{"shutdown", "exited"}, drop.PodPhase):
			t.Errorf("drop %+v is not tied to a stopping pod", drop)
		default:
			wantText(t, drop.Event, name+" was deleted")
			tied++
		}
	}
	if tied == 0 {
		t.Errorf("no %s is tied to a stopping pod: errors are %v", failure, r.Errors)
	}
}
