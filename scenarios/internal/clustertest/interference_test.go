package clustertest

import (
	"slices"
	"strings"
	"testing"
)

// slowRollout leaves time to act in the middle of it.
const slowRollout = "{spec: {replicas: 2, minReadySeconds: 3}}"

func TestAFullDiskIsFoundBeforeTheRollout(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	check, dir := s.unchanged("deploy/web"), t.TempDir()
	// The small disk is mounted for one command alone.
	const script = `mount -t tmpfs -o size=16k none "$0" && echo old >"$0/out" && { "$@"; status=$?; cat "$0/out" >&2; ls -A "$0" >&2; exit $status; }`
	onFullDisk := func(exit int, flag string, arguments ...string) {
		t.Helper()
		p := start(t, slices.Concat([]string{"unshare", "-m", "sh", "-c", script, dir, binary}, arguments, []string{flag, dir + "/out"})...)
		p.exits(exit)
		if wantText(t, p.stderr.String(), flag, "no space left"); !strings.HasSuffix(p.stderr.String(), "\nold\nout\n") {
			t.Errorf("the old file is not all that is left: %s", &p.stderr)
		}
	}
	for _, flag := range []string{"--html", "--json", "--record"} {
		onFullDisk(2, flag, s.runArguments("deploy/web")...)
	}
	check()
	// A disk may also fill up later.
	onFullDisk(1, "--html", "report", root+"/report/testdata/coincidence/killed.rec")
}
