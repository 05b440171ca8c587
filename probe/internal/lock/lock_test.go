package lock

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

const leaseName = "rollprobe-deploy-web"

var leaseResource = coordination.SchemeGroupVersion.WithResource("leases")

// fixture is a workload in a fake cluster that, like a real one, gives each Lease a UID and checks it in patches and deletions.
type fixture struct {
	*testing.T
	api *fake.Clientset
	web *workload.Workload
	// unreachable makes every request fail.
	unreachable atomic.Bool
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		kind, name, err := workload.Parse("deployment/web")
		if err != nil {
			t.Fatal(err)
		}
		f, created := &fixture{T: t, api: fake.NewSimpleClientset()}, 0
		f.web = &workload.Workload{Kind: kind, Name: name, Client: &cluster.Client{API: f.api, Namespace: "shop"}, Object: &unstructured.Unstructured{}}
		f.api.PrependReactor("*", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if f.unreachable.Load() {
				return true, nil, errors.New("connection refused")
			}
			stored, otherUID := f.lease(), false
			switch action := action.(type) {
			case clienttesting.CreateActionImpl:
				created++
				action.Object.(*coordination.Lease).UID = types.UID(fmt.Sprint("uid-", created))
			case clienttesting.PatchActionImpl:
				otherUID = stored != nil && strings.Contains(string(action.Patch), `"uid":"uid-`) && !strings.Contains(string(action.Patch), string(stored.UID))
			case clienttesting.DeleteActionImpl:
				otherUID = stored != nil && action.DeleteOptions.Preconditions != nil && *action.DeleteOptions.Preconditions.UID != stored.UID
			}
			if otherUID {
				return true, nil, apierrors.NewConflict(leaseResource.GroupResource(), leaseName, errors.New("another UID"))
			}
			return false, nil, nil
		})
		test(f)
	})
}

func (f *fixture) lease() *coordination.Lease {
	stored, _ := f.api.Tracker().Get(leaseResource, "shop", leaseName)
	lease, _ := stored.(*coordination.Lease)
	return lease
}

func (f *fixture) deleteLease() {
	if err := f.api.Tracker().Delete(leaseResource, "shop", leaseName); err != nil {
		f.Error(err)
	}
}

func (f *fixture) acquire() *Lock {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel() // the lock must outlive the context that it was acquired with
	l, err := Acquire(ctx, f.web)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(l.Release)
	return l
}

func TestLeaseIsLabelledRenewedAndReleased(t *testing.T) {
	withFixture(t, func(f *fixture) {
		l := f.acquire()
		if got := f.lease(); got.Labels[cluster.ManagedBy] != "rollprobe" || got.OwnerReferences[0].Name != "web" || *got.Spec.HolderIdentity != identity() {
			f.Errorf("got %+v, want it labelled, owned by the workload and held by this process", got)
		}
		time.Sleep(time.Minute)
		if renewed := f.lease().Spec.RenewTime; renewed == nil || time.Since(renewed.Time) > renewEvery || l.Lost() != nil {
			f.Errorf("got a renewal at %v and %v, want one within %s", renewed, l.Lost(), renewEvery)
		}
		l.TieTo(meta.OwnerReference{Kind: "Job", Name: "agent"})
		synctest.Wait()
		if owners := f.lease().OwnerReferences; len(owners) != 1 || owners[0].Name != "agent" {
			f.Errorf("got the owners %+v, want only the Job", owners)
		}
		if l.Release(); f.lease() != nil {
			f.Error("the Lease is still there after Release")
		}
	})
}

func TestLiveHolderIsNamed(t *testing.T) {
	withFixture(t, func(f *fixture) {
		first, began := f.acquire(), time.Now()
		_, err := Acquire(f.Context(), f.web)
		if want := "deployment/web is being measured by " + identity(); !strings.HasPrefix(fmt.Sprint(err), want) || time.Since(began) >= deadAfter {
			f.Errorf("got %v after %s, want %q at the holder's next renewal", err, time.Since(began), want)
		}
		if first.Lost() != nil {
			f.Error(first.Lost())
		}
	})
}

func TestDeadHoldersLeaseIsTakenOver(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.acquire().stop()
		dead, began := f.lease().UID, time.Now()
		if f.acquire(); f.lease().UID == dead || time.Since(began) < deadAfter {
			f.Errorf("got %s after %s, want a new Lease after at least %s", f.lease().UID, time.Since(began), deadAfter)
		}
	})
}

func TestLeaseReleasedDuringTheWaitIsTakenAtOnce(t *testing.T) {
	withFixture(t, func(f *fixture) {
		time.AfterFunc(renewEvery/2, f.acquire().Release)
		began := time.Now()
		if f.acquire(); time.Since(began) > renewEvery {
			f.Errorf("it took %s", time.Since(began))
		}
	})
}

func TestLossIsNoticed(t *testing.T) {
	for _, takenOver := range []bool{false, true} {
		withFixture(t, func(f *fixture) {
			l := f.acquire()
			if f.deleteLease(); takenOver {
				f.acquire()
			}
			time.Sleep(2 * renewEvery)
			if err := l.Lost(); !strings.Contains(fmt.Sprint(err), "lease/"+leaseName) {
				f.Errorf("taken over %t: got %v, want the Lease named as lost", takenOver, err)
			}
			if l.Release(); takenOver && f.lease() == nil {
				f.Error("Release deleted the other run's Lease")
			}
		})
	}
	if err := (*Lock)(nil).Lost(); err != nil {
		t.Errorf("got %v with no lock", err)
	}
}

func TestUnreachableClusterIsNoLoss(t *testing.T) {
	withFixture(t, func(f *fixture) {
		l := f.acquire()
		f.unreachable.Store(true)
		if _, err := Acquire(f.Context(), f.web); !strings.Contains(fmt.Sprint(err), "cannot reach the cluster to take lease") {
			f.Errorf("got %v, want the cluster blamed", err)
		}
		time.Sleep(time.Minute)
		f.unreachable.Store(false)
		time.Sleep(2 * renewEvery)
		if l.Lost() != nil || f.lease().Spec.RenewTime == nil {
			f.Errorf("got %v and %+v, want renewals to go on", l.Lost(), f.lease().Spec)
		}
	})
}

func TestForbiddenLeaseIsNotPermitted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.api.PrependReactor("create", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(leaseResource.GroupResource(), leaseName, errors.New("no role"))
		})
		if _, err := Acquire(f.Context(), f.web); !errors.Is(err, ErrNotPermitted) {
			f.Errorf("got %v, want %v", err, ErrNotPermitted)
		}
	})
}

func TestLongNameIsCutToAValidOne(t *testing.T) {
	const prefix = "rollprobe-deploy-"
	start := strings.Repeat("a", 252-len(prefix))
	if got := Name(&workload.Kind{Short: "deploy"}, start+"-b"); got != prefix+start {
		t.Errorf("got %q, want it cut before the hyphen", got)
	}
}
