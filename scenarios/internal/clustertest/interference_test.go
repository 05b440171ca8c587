package clustertest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/report"
)

// slowRollout leaves time to act in the middle of it.
const slowRollout = "{spec: {replicas: 2, minReadySeconds: 3}}"

func TestAChangeThatIsUndoneIsNoPass(t *testing.T) {
	t.Parallel()
	s := goServer(t, slowRollout)
	wantUndone := func(p *process, how string) {
		t.Helper()
		r := p.gives(report.RolloutFailed)
		if wantText(t, r.Rollout.Message, "undone", how); r.Reason != "undone" || r.Rollout.State != "failed" {
			t.Errorf("reason = %s and state = %s, want undone and failed", r.Reason, r.Rollout.State)
		}
	}
	p := s.run("deploy/web")
	p.await("replace")
	s.kubectl("rollout", "undo", "deploy/web")
	wantUndone(p, "rollout undo")

	// As an image trigger does, this puts the image back and leaves the rest of the change.
	p = s.run("deploy/web", "--patch", containerPatch("web", "image: "+missingImage+", env: [{name: A, value: b}]"))
	p.await("scale-up")
	eventually(t, time.Minute, "the change", func() bool { return strings.Contains(s.field("deploy/web", ".spec"), missingImage) })
	s.kubectl("set", "image", "deploy/web", "web=lab.local/sample:1")
	wantUndone(p, "lab.local/sample:1")
}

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
