package probe

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	autoscaling "k8s.io/api/autoscaling/v2"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rollprobe/rollprobe/probe/internal/tuning"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var sleepNine = Settings{Sleeps: map[string]int{"app": 9}, Patches: []map[string]any{{"spec": map[string]any{"minReadySeconds": 4}}}}

func prepareTuning(t *testing.T, c *fakeCluster) (*Loan, error) {
	p, err := c.prepare(t.Context(), DefaultOptions())
	if err != nil {
		return nil, err
	}
	return p.Loan(t.Context())
}

// inSession runs test on a fake clock, once a session has begun and has set sleepNine.
func inSession(t *testing.T, test func(t *testing.T, c *fakeCluster, s *Loan)) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(t, readyPod("web-1-a"), webService("web"))
		s, err := prepareTuning(t, c)
		if err != nil || tuning.Unfinished(t.Context(), c.Web()) {
			t.Fatalf("Prepare gives %v, or changed something", err)
		}
		if err := s.Begin(t.Context()); err != nil || !c.Web().State().Tuned {
			t.Fatalf("Begin gives %v, or left no label", err)
		}
		if rolled, err := s.Set(t.Context(), sleepNine, nil); err != nil || !rolled || sleepOf(c) != 9*time.Second {
			t.Fatalf("Set gives %t and %v, and a sleep of %s", rolled, err, sleepOf(c))
		}
		test(t, c, s)
	})
}

func sleepOf(c *fakeCluster) time.Duration {
	return workload.DescribePod(new(workload.Template(c.Web().Object).Spec), intstr.IntOrString{}).Containers[0].Sleep()
}

func wantEnded(t *testing.T, c *fakeCluster, err error) {
	t.Helper()
	leases, _ := c.CoordinationV1().Leases("shop").List(t.Context(), meta.ListOptions{})
	if err != nil || tuning.Unfinished(t.Context(), c.Web()) || len(leases.Items) > 0 {
		t.Errorf("got %v, or the label, the backup or the lock is left", err)
	}
}

func TestEndPutsTheSpecBack(t *testing.T) {
	inSession(t, func(t *testing.T, c *fakeCluster, s *Loan) {
		if rolled, err := s.Set(t.Context(), Settings{Sleeps: sleepNine.Sleeps}, nil); err != nil || rolled || c.Web().State().MinReady != 0 {
			t.Errorf("a change outside the template gives %t and %v, and minReadySeconds %s", rolled, err, c.Web().State().MinReady)
		}
		if err := s.Verify(t.Context()); err != nil {
			t.Errorf("its own changes count as an edit: %v", err)
		}
		rolled, err := s.End(t.Context(), false, nil)
		if wantEnded(t, c, err); !rolled || !reflect.DeepEqual(c.Web().Object.Object["spec"], s.session.Workload.Object.Object["spec"]) {
			t.Errorf("rolled = %t, and the spec is %v", rolled, c.Web().Object.Object["spec"])
		}
	})
}

func TestEndCanKeepTheSettings(t *testing.T) {
	inSession(t, func(t *testing.T, c *fakeCluster, s *Loan) {
		rolled, err := s.End(t.Context(), true, nil)
		if wantEnded(t, c, err); rolled || sleepOf(c) != 9*time.Second {
			t.Errorf("rolled = %t, and the sleep is %s", rolled, sleepOf(c))
		}
	})
}

func TestSomeoneElsesEditStopsTheSessionAndIsKept(t *testing.T) {
	inSession(t, func(t *testing.T, c *fakeCluster, s *Loan) {
		c.Edit(`{spec: {minReadySeconds: 7}}`)
		_, err := s.Set(t.Context(), Settings{}, nil)
		if !errors.Is(err, ErrEdited) || !errors.Is(s.Verify(t.Context()), ErrEdited) {
			t.Errorf("Set gives %v and Verify %v, want ErrEdited", err, s.Verify(t.Context()))
		}
		_, err = s.End(t.Context(), false, nil)
		if wantEnded(t, c, err); sleepOf(c) != 0 || c.Web().State().MinReady != 7*time.Second {
			t.Errorf("the sleep is %s and minReadySeconds %s, want none and theirs", sleepOf(c), c.Web().State().MinReady)
		}
	})
}

func TestAKilledSessionIsRefusedAndThenRestored(t *testing.T) {
	inSession(t, func(t *testing.T, c *fakeCluster, killed *Loan) {
		if _, err := prepareTuning(t, c); !strings.Contains(fmt.Sprint(err), "rollprobe tune deployment/web --restore -n shop") {
			t.Errorf("a second tuning gives %v", err)
		}
		in, o := Cluster{client: c.Client}, DefaultOptions()
		o.Workload = "deploy/web"
		o.From = "local"
		if _, err := Prepare(t.Context(), killed.Cluster, o, nil); err != nil {
			t.Errorf("the session's own trial is refused: %v", err)
		}
		s, err := Abandoned(t.Context(), in, o)
		if err != nil || s.Reclaim(t.Context(), nil) == nil || sleepOf(c) == 0 {
			t.Fatalf("Abandoned gives %v, or a live session is restored", err)
		}
		killed.session.Lock.Release()
		err = s.Reclaim(t.Context(), nil)
		if wantEnded(t, c, err); sleepOf(c) != 0 || c.Web().State().MinReady != 0 {
			t.Errorf("the spec is not back: %v", c.Web().Object.Object["spec"])
		}
		if s, err := Abandoned(t.Context(), in, o); s != nil || err != nil {
			t.Errorf("with nothing saved, Abandoned gives %v and %v", s, err)
		}
	})
}

func TestEndSaysThatTheWorkloadWasDeleted(t *testing.T) {
	inSession(t, func(t *testing.T, c *fakeCluster, s *Loan) {
		if err := c.Web().API().Delete(t.Context(), "web", meta.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.End(t.Context(), false, nil); !strings.Contains(fmt.Sprint(err), "was deleted, so there is nothing to put back") {
			t.Errorf("got %v", err)
		}
	})
}

func TestControllersThatWouldInterfereAreNamed(t *testing.T) {
	scaler := &autoscaling.HorizontalPodAutoscaler{ObjectMeta: meta.ObjectMeta{Name: "by-cpu", Namespace: "shop"}}
	scaler.Spec.ScaleTargetRef = autoscaling.CrossVersionObjectReference{Kind: "Deployment", Name: "web"}
	c := newFakeCluster(t, scaler, webService("web"))
	c.Edit(`{metadata: {annotations: {argocd.argoproj.io/tracking-id: x}}}`)
	s, err := prepareTuning(t, c)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := s.Warnings; len(warnings) != 2 || !strings.Contains(warnings[0], "Argo CD") || !strings.Contains(warnings[1], "by-cpu") {
		t.Fatalf("got %q", warnings)
	}
	if c.Edit(`{spec: {replicas: 5}}`); s.Verify(t.Context()) != nil {
		t.Error("the autoscaler's change of replicas counts as an edit")
	}
}
