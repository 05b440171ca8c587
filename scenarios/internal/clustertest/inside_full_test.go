//go:build full

package clustertest

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// recordInside starts a short run. The function that it returns waits for the recording, whatever the verdict.
func (s fixture) recordInside(start func(...string) *process, args ...string) (*process, func() *recording.Recording) {
	path := filepath.Join(s.TempDir(), "run.rec")
	p := start(append([]string{"deploy/web", "--rate", "20", "--settle-time", "500ms", "--record", path}, args...)...)
	return p, func() *recording.Recording {
		s.Helper()
		<-p.ended
		rec, err := recording.Open(path)
		if err != nil {
			s.Fatal(err)
		}
		s.Cleanup(func() { _ = rec.Close() })
		return rec
	}
}

// podStop is how the container "web" of a deleted pod ended, by connections to its port, by the API and from the inside.
type podStop struct {
	deleted, closed, exited, stopped time.Duration
	code                             int
	readings                         []recording.Inside
}

func podStops(t *testing.T, rec *recording.Recording) []*podStop {
	t.Helper()
	pods := map[string]*podStop{}
	for _, fact := range rec.Facts {
		if pod := fact.Pod; pod != nil {
			if pods[pod.UID] == nil {
				pods[pod.UID] = &podStop{}
			}
			stop := pods[pod.UID]
			if pod.Deleting && stop.deleted == 0 {
				stop.deleted = fact.At
			}
			for _, c := range pod.Containers {
				if c.Name == "web" && c.Exit != nil && stop.exited == 0 {
					stop.exited, stop.code = fact.At, c.Exit.Code
				}
			}
		}
		if check := fact.Check; check != nil && check.Error != "" && !check.Asked {
			if stop := pods[check.Pod]; stop != nil && stop.deleted != 0 && stop.closed == 0 {
				stop.closed = fact.At
			}
		}
		if in := fact.Inside; in != nil && in.Container == "web" && in.Stopped {
			pods[in.Pod].stopped = fact.At
		} else if in != nil && in.Container == "web" && in.Problem == "" {
			pods[in.Pod].readings = append(pods[in.Pod].readings, *in)
		}
	}
	stops := slices.DeleteFunc(slices.Collect(maps.Values(pods)), func(stop *podStop) bool { return stop.exited == 0 })
	if len(stops) == 0 {
		t.Fatal("no pod stopped")
	}
	slices.SortFunc(stops, func(a, b *podStop) int { return int((a.exited - a.deleted) - (b.exited - b.deleted)) })
	return stops
}

func TestPodsStopAlikeWithTheInsideView(t *testing.T) {
	t.Parallel()
	const restricted = `securityContext: {runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false,
		capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`
	for name, c := range map[string]struct {
		spec string
		// names lists the processes of the container, of which the first is its first.
		names            string
		catches, noShell bool
		// runsFor is how long it must still run after its deletion.
		runsFor time.Duration
	}{
		"exits at once": {spec: `containers: [{name: web, args: [-on-signal=exit], lifecycle: null}]`, names: "sample", catches: true},
		"drains":        {spec: `containers: [{name: web, args: [-drain=2s], lifecycle: null}]`, names: "sample", catches: true, runsFor: 2 * time.Second},
		"under a shell": {
			spec:  `terminationGracePeriodSeconds: 3, containers: [{name: web, command: [sh, -c, "sample; true"], lifecycle: null}]`,
			names: "sh sample", runsFor: 3 * time.Second,
		},
		"shares its processes": {spec: `shareProcessNamespace: true, containers: [{name: web, args: [-drain=1s], lifecycle: null, ` + restricted + `},
			{name: other, image: "lab.local/pause:1"}]`, names: "sample", catches: true},
		"has no shell": {spec: `containers: [{name: web, args: [-drain=1s], env: [{name: PATH, value: /none}], ` + restricted + `}]`,
			names: "sample", catches: true, noShell: true, runsFor: 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			patch := "{spec: {replicas: 2, strategy: {rollingUpdate: {maxSurge: 2}}, template: {spec: {" + c.spec + "}}}}"
			plain, viewed := goServer(t, patch), goServer(t, patch)
			if c.noShell {
				viewed.kubectl("label", "namespace", viewed.namespace, "pod-security.kubernetes.io/enforce=restricted")
			}
			// Both roll at about the same time, so that a busy machine slows both. The counters add 2 s to the second.
			_, waitOff := plain.recordInside(plain.run, "--witness", "off", "--baseline-time", "5s")
			_, waitOn := viewed.recordInside(viewed.run, "--witness", "on")
			stops := map[string][]*podStop{"off": podStops(t, waitOff()), "on": podStops(t, waitOn())}
			// The kubelet looks at its containers once a second, and a busy one reports their end a second later still.
			off, on := stops["off"][0], stops["on"][0]
			if later := (on.exited - on.deleted) - (off.exited - off.deleted); later > 2*time.Second {
				t.Errorf("with the inside view, the quickest pod took %s longer to stop", later)
			}
			if apart := (on.closed - on.deleted) - (off.closed - off.deleted); on.closed == 0 || off.closed == 0 || apart.Abs() > time.Second {
				t.Errorf("with the inside view, the port closed after %s, against %s", on.closed-on.deleted, off.closed-off.deleted)
			}
			for _, stop := range stops["off"] {
				if t.Logf("off: closed after %s, exited after %s", stop.closed-stop.deleted, stop.exited-stop.deleted); stop.stopped != 0 || stop.readings != nil {
					t.Errorf("with --witness off, a pod was read: %+v", stop)
				}
			}
			for _, stop := range stops["on"] {
				t.Logf("on: closed after %s, exited after %s, and stopped after %s", stop.closed-stop.deleted, stop.exited-stop.deleted, stop.stopped-stop.deleted)
				if stop.code != off.code || stop.exited-stop.deleted > 25*time.Second || stop.stopped < stop.deleted+c.runsFor-time.Second {
					t.Fatalf("got %+v, want a stop like %+v", *stop, *off)
				}
				reading := stop.readings[0]
				var names []string
				for _, p := range reading.Processes {
					names = append(names, p.Name)
				}
				if strings.Join(names, " ") != c.names || !reading.Processes[0].First || reading.Shell == c.noShell ||
					(reading.Processes[0].Catches&(1<<(syscall.SIGTERM-1)) != 0) != c.catches || len(reading.Listeners) != 1 {
					t.Errorf("the first reading is %+v", reading)
				}
			}
		})
	}
}

func TestTheInsideViewOutlivesALostStreamButNotRollprobe(t *testing.T) {
	t.Parallel()
	s, api := goServer(t, oneReplica), newAPIProxy(t)
	shells := func(want int) {
		t.Helper()
		eventually(t, 30*time.Second, "the number of shells to change", func() bool {
			return strings.Count(s.kubectl("exec", "deploy/web", "--", "sh", "-c", "cat /proc/[0-9]*/cmdline; true"), "sh\x00-s\x00rollprobe") == want
		})
	}
	p, wait := s.recordInside(s.run, "--kubeconfig", api.kubeconfig, "--no-trigger")
	p.await("waiting for a rollout to begin")
	shells(1)
	api.cut(3 * time.Second)
	shells(0)
	shells(1)
	time.Sleep(time.Second) // for the reading to reach the file
	p.signal(syscall.SIGKILL)
	shells(0)
	var problems int
	var last recording.Inside
	for _, fact := range wait().Facts {
		if fact.Inside == nil {
			continue
		}
		if last = *fact.Inside; last.Stopped {
			t.Error("a lost stream was taken for the container's end")
		} else if last.Problem != "" {
			problems++
		}
	}
	if problems == 0 || len(last.Processes) == 0 {
		t.Errorf("%d problems and then %+v, want some and then a reading", problems, last)
	}
}

func TestSocketTablesNameThePodOfADrop(t *testing.T) {
	t.Parallel()
	s := goServer(t, `{spec: {replicas: 2, template: {spec: {containers: [{name: web, args: [-work=400ms, -on-signal=exit]}]}}}}`)
	_, wait := s.recordInside(s.runOutside, "--pod-header", "X-Pod", "--rate", "40", "--patch", containerPatch("web", "args: [-fail=0.3]"))
	rec, names, found := wait(), map[string]string{}, map[uint64]string{}
	for _, fact := range rec.Facts {
		if fact.Pod != nil {
			names[fact.Pod.UID] = fact.Pod.Name
		} else if fact.Accepted != nil {
			for _, seq := range fact.Accepted.Seqs {
				found[seq] = names[fact.Accepted.Pod]
			}
		}
	}
	right := map[string]int{}
	err := rec.EachRequest(func(r recording.Request) {
		if pod, isFound := found[r.Seq]; isFound && (!r.Dropped() || r.Pod != "" && r.Pod != pod) {
			t.Errorf("%+v was found in %s", r, pod)
		} else if isFound && r.Pod == pod {
			right[r.Error]++
		}
	})
	if err != nil || right["http-500"] == 0 || right[recording.EOF]+right[recording.Reset] == 0 {
		t.Errorf("named %v (%v), want both failed answers and cut connections", right, err)
	}
}
