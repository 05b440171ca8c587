//go:build full

package clustertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestARunGoesOnWithoutItsWitness(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	flags := []string{"deploy/web", "--url", s.addFront(), "--rate", "20"}
	for _, test := range []struct{ flag, note string }{
		{"--agent-node-selector=no=such", "no node takes it"},
		{"--agent-image=127.0.0.1:1/missing:1", "--agent-image"},
	} {
		recorded := filepath.Join(t.TempDir(), "run.rec")
		r := s.runOutside(append(flags, test.flag, "--record", recorded)...).passes(1)
		wantText(t, strings.Join(r.Notes, "\n"), "went on without the witness", test.note)
		at := triggerOf(open(t, recorded)).At
		if t.Logf("%s: the trigger came at %s: %q", test.flag, at, r.Notes); at > 13*time.Second {
			t.Errorf("%s: want the trigger within about 10 s", test.flag)
		}
		s.wantNothingLeft()
	}

	p := s.runOutside(append(flags, "--witness", "on")...)
	p.await("scale-up")
	s.kubectl("delete", "pods", "-l", "rollprobe/agent", "--wait=false")
	wantText(t, strings.Join(p.passes(1).Notes, "\n"), "The witness was lost")
	s.wantNothingLeft()
}

func TestTheWitnessEndsByItselfAfterSIGKILL(t *testing.T) {
	t.Parallel()
	s := goServer(t, oneReplica)
	p := s.runOutside("deploy/web", "--url", s.addFront(), "--rate", "20", "--witness", "on")
	p.await("scale-up")
	agents := func() string { return s.kubectl("get", "pods,jobs", "-l", "rollprobe/agent", "-o", "name") }
	wantText(t, agents(), "pod/", "job.batch/")
	p.signal(os.Kill)
	eventually(t, 90*time.Second, "the witness to be deleted", func() bool { return agents() == "" })
}
