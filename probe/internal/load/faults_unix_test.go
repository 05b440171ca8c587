//go:build unix

package load

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const proberURL = "LOAD_TEST_PROBER_URL"

// The test binary doubles as a prober that a test can freeze.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait, so more can run than there are cores
	url := os.Getenv(proberURL)
	if url == "" {
		os.Exit(m.Run())
	}
	config := configFor(url)
	config.Timeout = time.Second
	client, err := New(config)
	if err != nil {
		panic(err)
	}
	var requests log[recording.Request]
	client.Run(context.Background(), 2*time.Second, requests.add)
	if err := json.NewEncoder(os.Stdout).Encode(requests.all()); err != nil {
		panic(err)
	}
}

func TestFrozenProberBlamesItself(t *testing.T) {
	t.Parallel()
	var freeze sync.Once
	started := make(chan *os.Process, 1)
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) {
		freeze.Do(func() {
			process := <-started
			_ = process.Signal(syscall.SIGSTOP)
			time.Sleep(1600 * time.Millisecond)
			_ = process.Signal(syscall.SIGCONT)
		})
	})
	var out bytes.Buffer
	prober := exec.CommandContext(t.Context(), os.Args[0])
	prober.Env, prober.Stdout = append(os.Environ(), proberURL+"="+url, "GORACE=atexit_sleep_ms=0"), &out
	if err := prober.Start(); err != nil {
		t.Fatal(err)
	}
	started <- prober.Process
	if err := prober.Wait(); err != nil {
		t.Fatal(err)
	}
	var requests []recording.Request
	if err := json.Unmarshal(out.Bytes(), &requests); err != nil {
		t.Fatal(err)
	}
	stalled := 0
	for _, r := range requests {
		if r.Dropped() {
			t.Errorf("got the drop %+v, want none", r)
		}
		if r.Unsent && r.Error == recording.ProberStalled {
			stalled++
		}
	}
	if stalled == 0 || len(requests) != 200 {
		t.Errorf("got %d requests with %d stalled, want 200 with some", len(requests), stalled)
	}
}

// The limit is the whole process's, so this test runs alone.
func TestRunningOutOfDescriptorsIsNoDrop(t *testing.T) {
	client := newClient(t, configFor("http://"+listen(t).Addr().String()))
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	got := sendOne(client)
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if got.Error != outOfDescriptors || got.Dropped() {
		t.Errorf("got %+v, want it unsent for want of descriptors", got)
	}
}
