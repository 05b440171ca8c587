package inside

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilexec "k8s.io/client-go/util/exec"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// fakePods answers for the shells of a View, with one process in each container.
type fakePods struct {
	*View
	// end ends one stream.
	end chan error

	mu              sync.Mutex
	facts           []recording.Inside
	readings, ticks int
	ticksPerReading int
}

func statLine(pid, parent, ticks int) string {
	return fmt.Sprintf("%d (app) S %d %s%d %s%d %s16384", pid, parent, strings.Repeat("0 ", 9), ticks, strings.Repeat("0 ", 7), pid, strings.Repeat("0 ", 11))
}

func newFakePods(t *testing.T) *fakePods {
	f := &fakePods{end: make(chan error)}
	f.View = NewView(t.Context(), Config{Epoch: time.Now().Add(-time.Second), Record: func(fact recording.Fact) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.facts = append(f.facts, *fact.Inside)
	}})
	f.exec = func(string, string) execFunc { return f.shell }
	return f
}

func (f *fakePods) shell(_ context.Context, in io.Reader, out io.Writer, _ ...string) error {
	exited := make(chan error, 1)
	go func() {
		for lines := bufio.NewScanner(in); lines.Scan() && lines.Text() != "exit 0"; {
			command, isAsked := strings.CutSuffix(lines.Text(), "; echo "+endOfAnswer)
			if f.mu.Lock(); command == "reading" {
				f.readings, f.ticks = f.readings+1, f.ticks+f.ticksPerReading
				_, _ = fmt.Fprintf(out, "self %s\nprocess %s\n", statLine(9, 0, f.ticks), statLine(1, 0, 0))
			}
			if f.mu.Unlock(); isAsked {
				_, _ = fmt.Fprintln(out, endOfAnswer)
			}
		}
		exited <- nil
	}()
	select {
	case err := <-f.end:
		return err
	case err := <-exited:
		return err
	}
}

// run updates the view for a while. It returns the number of readings taken, and a word for each fact so far.
func (f *fakePods) run(length time.Duration, dropping bool, pods ...*core.Pod) (readings int, facts string) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		f.Update(pods, dropping)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, fact := range f.facts {
		switch {
		case fact.Stopped:
			facts += " stopped"
		case fact.Problem != "":
			facts += " problem"
		case len(fact.Processes) == 1 && fact.Processes[0].First:
			facts += " read"
		}
	}
	readings, f.readings = f.readings, 0
	return readings, strings.TrimSpace(facts)
}

func readyPod(name string) *core.Pod {
	return &core.Pod{
		ObjectMeta: meta.ObjectMeta{Name: name, UID: types.UID(name)},
		Spec:       core.PodSpec{Containers: []core.Container{{Name: "app"}}},
		Status: core.PodStatus{
			Conditions:        []core.PodCondition{{Type: core.PodReady, Status: core.ConditionTrue}},
			ContainerStatuses: []core.ContainerStatus{{Name: "app", ContainerID: "1", State: core.ContainerState{Running: &core.ContainerStateRunning{}}}},
		},
	}
}

func TestOnlyAKilledShellMeansStopped(t *testing.T) {
	exit := func(code int) error { return utilexec.CodeExitError{Err: errors.New("exited"), Code: code} }
	for _, c := range []struct {
		end  error
		want string
	}{
		{exit(137), "read stopped"},
		{exit(143), "read problem read"},
		{nil, "read problem read"},
		{io.ErrUnexpectedEOF, "read problem read"},
		{errors.New(`"sh": executable file not found in $PATH`), "read problem"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, pod := newFakePods(t), readyPod("a")
			f.run(time.Second, false, pod)
			f.end <- c.end
			if _, got := f.run(5*time.Second, false, pod); got != c.want || f.facts[1].Since != time.Second {
				t.Errorf("after %v: got %q (%+v), want %q", c.end, got, f.facts, c.want)
			}
			if c.want == "read stopped" {
				pod.Status.ContainerStatuses[0].ContainerID, c.want = "2", c.want+" read"
				f.run(time.Second, false, pod)
			}
			f.Close()
			if _, got := f.run(0, false); got != c.want {
				t.Errorf("after %v and the close: got %q, want %q", c.end, got, c.want)
			}
		})
	}
}

func TestHowOftenAContainerIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, pod := newFakePods(t), readyPod("a")
		defer f.Close()
		want := func(when string, dropping bool, least, most int) {
			if got, facts := f.run(10*time.Second, dropping, pod); got < least || got > most || facts != "read" {
				t.Errorf("%s: %d readings in 10 s gave %q, want %d to %d and one fact", when, got, facts, least, most)
			}
		}
		want("at rest", false, 1, 1)
		want("while dropping", true, 10, 11)
		pod.Status.Conditions[0].Status = core.ConditionFalse
		want("while starting", false, 19, 21)
		pod.Status.Conditions[0].Status = core.ConditionTrue
		want("once ready", false, 5, 7)
		pod.DeletionTimestamp = &meta.Time{}
		want("while stopping", false, 99, 101)
		f.mu.Lock()
		f.ticksPerReading = 10
		f.mu.Unlock()
		want("when a reading costs 100 ms", false, 10, 14)
	})
}

func TestContainersThatAreLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakePods(t)
		defer f.Close()
		var pods []*core.Pod
		for i := range mostPods + 3 {
			pods = append(pods, readyPod(strconv.Itoa(i)))
		}
		pods[0].Spec.HostPID = true
		pods[1].Spec.Containers[0].Resources.Limits = core.ResourceList{core.ResourceMemory: resource.MustParse("16Mi")}
		if readings, facts := f.run(time.Second, false, pods...); readings != mostPods || strings.Count(facts, "problem") != 3 || f.Attaching() {
			t.Errorf("%d readings gave %q, want %d and three problems", readings, facts, mostPods)
		}
		f.end <- utilexec.CodeExitError{Err: errors.New("exited"), Code: 137}
		if readings, _ := f.run(time.Second, false, pods...); readings != 1 {
			t.Errorf("%d readings after one pod had stopped, want one of the pod that was passed over", readings)
		}
	})
}

func TestTooManyProcessesKeepTheFirstAndItsChildren(t *testing.T) {
	r := &reader{scope: sameContainer, known: map[processID]process{}}
	add := func(pid, parent int) {
		s, _ := parseStat(statLine(pid, parent, 0))
		r.known[s.id] = s.process
	}
	add(7, 0)
	add(8, 7)
	for pid := 10; pid < 200; pid++ {
		add(pid, 8)
	}
	add(300, 7)
	add(301, 0)
	got := r.processes()
	if len(got) != mostProcesses || !got[0].First || got[len(got)-1].PID != 300 || slices.ContainsFunc(got[1:], func(p recording.Process) bool { return p.First }) {
		t.Errorf("got %+v", got)
	}
}
