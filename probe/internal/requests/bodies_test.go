package requests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollprobe/rollprobe/probe/internal/load"
)

// This counts the whole process's allocations, so it is not parallel.
func TestTargetsShareOneCopyOfABody(t *testing.T) {
	const targets = 500
	body := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), bytes.Repeat([]byte("x"), 1<<20))
	path := filepath.Join(t.TempDir(), "body")
	if err := os.WriteFile(path, body, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"POST http://web/", "POST h2c://web/", "POST fastcgi://web/", "POST grpc://web/a.B/C", "GET ws://web/"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		config, atAgent := load.Config{Rate: 100, Lanes: lanes["new"]}, load.Config{}
		var err error
		if config.Targets, err = readTargetsFrom(t, strings.Repeat(fmt.Sprintf("%s\n@%s\n", line, path), targets)); err != nil {
			t.Fatal(err)
		}
		sent, _ := json.Marshal(config)
		if err := json.Unmarshal(sent, &atAgent); err != nil || len(atAgent.Targets) != targets || !bytes.Equal(atAgent.Targets[targets-1].Body, body) {
			t.Fatalf("%s: the agent's targets lack the body (%v)", line, err)
		}
		if _, err := load.New(atAgent); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		if copies := (after.TotalAlloc - before.TotalAlloc) / uint64(len(body)); copies > targets/5 {
			t.Errorf("%s: %d targets allocated %d times their body", line, targets, copies)
		}
	}
}

func TestEndlessBodyIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := readTargetsFrom(t, "POST http://web/\n@/dev/zero\n"); err == nil || !strings.Contains(err.Error(), "targets:1: /dev/zero is over the limit of 16 MiB") {
		t.Errorf("got %v, want the limit of a body", err)
	}
}
